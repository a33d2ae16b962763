import json

import PIL.Image
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import recordloom as rl
from support.importing import imported


@pytest.fixture
def both(tmp_path):
    def both(name, first, second, **options):
        for text, mode in ((first, "create"), (second, "append")):
            (tmp_path / name).write_text(text)
            done = imported(tmp_path / name, tmp_path, mode=mode, **options)
        return done

    return both


def test_later_rows_need_not_have_every_class_or_a_gap(both):
    done = both("t.csv", "kind,kg\ncat,4.5\ndog,\n", "kg,kind\n9.0,dog\n", label="kind")
    assert done.rows() == [
        {"kind": "cat", "kg": 4.5},
        {"kind": "dog", "kg": None},
        {"kind": "dog", "kg": 9.0},
    ]


def test_classes_named_by_numbers_keep_their_indices_inside_lists(both):
    first, second = (json.dumps({"a": [{"n": n} for n in ns]}) for ns in ([1, 2, None], [2]))
    done = both("t.jsonl", first, second, types={"a/n": "label"})
    assert done.column("a")[1] == [{"n": "2"}]


def test_later_pictures_may_share_a_size(both, tmp_path):
    for side in (2, 3):
        PIL.Image.new("RGB", (side, side)).save(tmp_path / f"{side}.png")
    done = both("t.csv", "p\n2.png\n3.png\n", "p\n3.png\n3.png\n", types={"p": "image"})
    assert [picture.shape[0] for picture in done.column("p")] == [2, 3, 3, 3]


@pytest.mark.parametrize(
    ("first", "second", "options", "message"),
    [
        (["cat"], ["cat", "ant"], {"label": "x"}, "has no class 'ant'"),
        ([1], [None, 1], {}, "optional"),
        ([1], [1.5], {}, "dtype"),
        ([0.5], [2**53 + 1], {}, "dtype"),
        ([1, "a"], ["b"], {}, "holds JSON, and the source has plain text"),
        (["b"], [1, "a"], {}, "holds plain text, and the source has JSON"),
    ],
)
def test_what_the_dataset_cannot_hold_is_refused(both, tmp_path, first, second, options, message):
    texts = (json.dumps([{"x": value} for value in values]) for values in (first, second))
    with pytest.raises(rl.Error, match=message):
        both("t.json", *texts, **options)
    assert len(rl.load(tmp_path / "out")) == len(first)


def test_durations_in_two_units_are_not_mixed(tmp_path):
    imported(pa.table({"x": pa.array([1], pa.duration("s"))}), tmp_path)
    with pytest.raises(rl.SchemaError, match="holds seconds, and the source has milliseconds"):
        imported(pa.table({"x": pa.array([1], pa.duration("ms"))}), tmp_path, mode="append")


@pytest.mark.parametrize("numbered", [False, True])
def test_an_update_of_every_split_may_add_classes(tmp_path, numbered):
    def source(*names):
        file = tmp_path / f"{'-'.join(names)}.parquet"
        about = {"info": {"features": {"x": {"_type": "ClassLabel", "names": names}}}}
        indices = pa.table({"x": range(len(names))}, metadata={"huggingface": json.dumps(about)})
        pq.write_table(indices if numbered else pa.table({"x": list(names)}), file)
        return file

    path, options = tmp_path / "pets", {} if numbered else {"label": "x"}
    rl.import_dataset({"train": source("cat", "dog"), "test": source("cat")}, path, **options)
    new = {"train": source("ant", "dog"), "test": source("cat")}
    with pytest.raises(rl.SchemaError, match=r"update the splits \['test'\] too"):
        rl.import_dataset({"train": new["train"]}, path, mode="update", **options)
    rl.import_dataset(new, path, mode="update", **options)
    dataset = rl.load(path, "all")
    names = dataset.features["x"].names
    assert names == ["cat", "dog", "ant"]
    assert [names[example["x"]] for example in dataset] == ["ant", "dog", "cat"]
