"""TFDS's builders for Beam and for COCO, beside what TFDS itself builds from them."""

import json
import warnings

import apache_beam as beam
import numpy as np
import PIL.Image
import pytest
import tensorflow_datasets as tfds
from tensorflow_datasets.object_detection import coco

import recordloom as rl

pytestmark = pytest.mark.usefixtures("offline_tfds")


def numbered(number):
    return f"key {number}", {"id": number, "text": "x" * number}


class LoomTransform(tfds.core.GeneratorBasedBuilder, skip_registration=True):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        features = tfds.features.FeaturesDict({"id": np.int64, "text": tfds.features.Text()})
        metadata = tfds.core.BeamMetadataDict()
        return tfds.core.DatasetInfo(builder=self, features=features, metadata=metadata)

    def _split_generators(self, dl_manager):
        return {"train": self._generate_examples(30), "test": map(numbered, range(3))}

    def _generate_examples(self, count):
        return beam.Create(range(count)) | beam.Map(numbered)


class LoomPipeline(LoomTransform, skip_registration=True):
    def _split_generators(self, dl_manager, pipeline):
        numbers = pipeline | beam.Create(range(20))
        self.info.metadata["total"] = numbers | beam.CombineGlobally(sum)
        even, odd = numbers | beam.Partition(lambda number, _: number % 2, 2)
        return {"train": even | "a" >> beam.Map(numbered), "test": odd | "b" >> beam.Map(numbered)}


class LoomLegacy(tfds.core.BeamBasedBuilder, skip_registration=True):
    VERSION = LoomTransform.VERSION
    _info = LoomTransform._info

    def _split_generators(self, dl_manager):
        return [tfds.core.SplitGenerator(name="train", gen_kwargs={"count": 9})]

    def _build_pcollection(self, pipeline, count):
        return pipeline | beam.Create(range(count)) | beam.Map(numbered)


def assert_as_tfds_builds(builder, path):
    runner = beam.runners.create_runner("FnApiRunner")
    options = beam.options.pipeline_options.PipelineOptions([])
    config = tfds.download.DownloadConfig(
        beam_runner=runner, beam_options=options, try_download_gcs=False
    )
    builder.download_and_prepare(download_config=config)
    assert set(rl.load(path).splits) == set(builder.info.splits)
    for split in builder.info.splits:
        ours, theirs = (list(rl.load(each, split=split)) for each in (path, builder.data_dir))
        np.testing.assert_equal(ours, theirs)


@pytest.mark.parametrize("kind", [LoomTransform, LoomPipeline, LoomLegacy])
def test_a_builder_for_beam_gives_what_tfds_builds(tmp_path, kind):
    result = rl.build(kind(data_dir=tmp_path / "unused"), tmp_path / "ours")
    original = kind(data_dir=tmp_path / "theirs")
    assert_as_tfds_builds(original, tmp_path / "ours")
    assert result.info.metadata == ({"total": 190} if kind is LoomPipeline else {})


def test_a_pipeline_that_fails_is_an_error(tmp_path):
    class LoomFailing(LoomTransform, skip_registration=True):
        def _generate_examples(self, count):
            return beam.Create(["no number"]) | beam.Map(int)

    with pytest.raises(rl.BuildError, match=r"pipeline of LoomFailing failed: .*no number"):
        rl.build(LoomFailing(data_dir=tmp_path), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_coco_builds_as_in_tfds_with_one_warning(tmp_path, monkeypatch):
    images = [{"id": n, "file_name": f"{n}.jpg", "height": 8, "width": 9} for n in range(3)]
    common = {"category_id": 5, "bbox": [1, 2, 3.5, 4], "iscrowd": 0}
    content = {
        "images": images,
        "categories": [{"id": n, "name": f"class {n}"} for n in range(80)],
        "annotations": [common | {"id": n, "image_id": n % 2, "area": n + 0.75} for n in range(4)],
    }
    (tmp_path / "annotations").mkdir()
    for split in ("train", "val", "test"):
        (tmp_path / f"{split}2017").mkdir()
        for image in images:
            PIL.Image.new("RGB", (9, 8)).save(tmp_path / f"{split}2017" / image["file_name"])
        kind = "image_info" if split == "test" else "instances"
        (tmp_path / f"annotations/{kind}_{split}2017.json").write_text(json.dumps(content))
    monkeypatch.setattr(
        tfds.download.DownloadManager,
        "download_and_extract",
        lambda self, urls: dict.fromkeys(urls, tmp_path),
    )
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        rl.build(coco.Coco(data_dir=tmp_path / "unused", config="2017"), tmp_path / "ours")
    (said,) = (str(each.message) for each in caught if each.category is rl.DataWarning)
    assert "'objects/area' holds integers, so as in TFDS, 0.75 and others" in said
    assert_as_tfds_builds(coco.Coco(data_dir=tmp_path / "theirs", config="2017"), tmp_path / "ours")
    with pytest.raises(rl.ExampleError, match=r"0\.75"):
        rl.write(tmp_path / "own", {"train": [{"area": 0.75}]}, features={"area": "int64"})
