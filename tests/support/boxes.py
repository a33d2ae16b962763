"""Small sources of pictures with boxes."""

import json

import numpy as np
import PIL.Image

from recordloom.records.example.protos import message_class
from support.examples import framed


def put(root, files):
    """Writes text files, and for a pair of numbers a picture of that width and height."""
    for number, (name, content) in enumerate(files.items()):
        (path := root / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, tuple):
            width, height, *orientation = content
            exif = PIL.Image.Exif()
            exif.update(dict(zip([0x0112], orientation, strict=False)))
            pixels = np.full((height, width, 3), number * 10 % 256, np.uint8)
            PIL.Image.fromarray(pixels).save(path, exif=exif)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def voc(*objects, name="a.jpg", size=(20, 10)):
    """The text of a VOC file, with an object on each line from the third."""
    tags = ("xmin", "ymin", "xmax", "ymax")
    lines = [
        f"<object><name>{label}</name>{''.join(more)}<bndbox>"
        + "".join(f"<{tag}>{value}</{tag}>" for tag, value in zip(tags, box, strict=False))
        + "</bndbox></object>"
        for label, box, *more in objects
    ]
    head = f"<filename>{name}</filename><size><width>{size[0]}</width><height>{size[1]}</height>"
    return "\n".join(["<annotation>", f"{head}</size>", *lines, "</annotation>"])


def boxes_in(done, split="train"):
    """By file name, the class and the box in pixels of each object."""
    return {
        row["file_name"]: [(each["label"], each["bbox_xywh"]) for each in row["objects"]]
        for row in done.rows(split)
    }


def coco_folder(root, ids=(9, 4)):
    """Two pictures: one with a polygon and a crowd, and one with nothing."""
    dog = {"id": 1, "image_id": ids[0], "category_id": 5, "bbox": [4, 2, 8, 4], "iscrowd": 0}
    dog |= {"area": 32, "segmentation": [[4, 2, 12, 2, 12, 6, 4, 6]]}
    crowd = dog | {"id": 2, "category_id": 2, "bbox": [0, 0, 2, 10], "iscrowd": 1, "area": 20}
    crowd["segmentation"] = {"counts": [0, 20, 180], "size": [10, 20]}
    names = ("a.jpg", "b.png")
    content = {
        "images": [
            {"id": key, "file_name": name, "width": 20, "height": 10}
            for key, name in zip(ids, names, strict=True)
        ],
        "categories": [{"id": 5, "name": 'dög "x"\\'}, {"id": 2, "name": "cat"}],
        "annotations": [dog, crowd],
    }
    return put(root, {"a.jpg": (20, 10), "b.png": (20, 10), "instances.json": json.dumps(content)})


def loose_records(root, changes):
    """A file as people's own scripts write them, with a label map beside it.

    Args:
        changes: For each record, what its one object has in place of the usual values.
    """
    label_map = (
        "# Pets\nitem { id: 1 name: 'cat' }\nitem { name: '/m/0bt' id: 3 display_name: 'dog' }"
    )
    put(root, {"a.jpg": (20, 10), "pets.pbtxt": label_map})
    usual = {"bbox/xmin": [0.25], "bbox/xmax": [0.5], "bbox/ymin": [0.0], "bbox/ymax": [1.0]}
    kinds = {bytes: "bytes_list", float: "float_list", int: "int64_list"}
    records = []
    for change in changes:
        lists = {f"image/object/{k}": v for k, v in (usual | {"class/label": [3]} | change).items()}
        lists |= {"image/encoded": [(root / "a.jpg").read_bytes()], "image/filename": [b"a.jpg"]}
        message = message_class("Example")()
        for key, values in lists.items():
            getattr(message.features.feature[key], kinds[type(values[0])]).value.extend(values)
        records.append(message.SerializeToString())
    (root / "pets.record").write_bytes(framed(records))
    return root / "pets.record"
