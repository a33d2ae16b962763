"""A write holds a few chunks, whatever the sizes of its examples and however they come."""

import numpy as np
import pyarrow as pa
import pytest

from recordloom import features as F
from recordloom.builders import Writer, write
from recordloom.pipelines import load
from recordloom.records.errors import ExampleError
from support.building import FEATURES, run_python
from support.capped import run_capped

# The sources share one large value, so that all the memory is the write's own.
SETUP = """
import pyarrow as pa, resource, tempfile
folder = tempfile.TemporaryDirectory()
blob = np.random.default_rng(0).bytes(200_000)
values = [b"x"] * 300 + [blob] * 2000
codes = pa.array([0] * 300 + [1] * 2000)
shared = pa.DictionaryArray.from_arrays(codes, pa.array([b"x", blob]))
mask = np.zeros((512, 512), np.uint8)
BLOBS = {"x": F.Scalar(bytes)}
MASKS = {"x": F.Tensor(shape=(512, 512), dtype="uint8", encoding="zlib")}

def fresh(values):
    return ({"x": bytes(bytearray(value))} for value in values)

def write(source, features=BLOBS, **options):
    print(rl.write(folder.name, {"train": source}, features=features, **options).written["train"])

def push(rows):
    with rl.Writer(folder.name, features=BLOBS) as writer:
        for row in rows:
            writer.write(row)
    print(writer.result.written["train"])
"""
WRITES = {
    "generator": "write(fresh(values))",
    "shuffled": "write(fresh(values), shuffle=True)",
    "workers": "write(fresh(values), workers=2)",
    "writer": "push(fresh(values))",
    "list": "write([{'x': value} for value in values])",
    "columns": "write({'x': values})",
    "arrow": "write(pa.table({'x': shared}))",
    "arrow columns": "write({'x': shared})",
    "generated masks": "write(({'x': mask} for _ in range(2300)), MASKS)",
    "stacked masks": "write({'x': np.broadcast_to(mask, (2300, 512, 512))}, MASKS)",
}


@pytest.mark.parametrize("code", WRITES.values(), ids=WRITES)
def test_large_examples_after_small_records_take_little_memory(code):
    outcome = run_capped(code, setup=SETUP, megabytes=2000, cpu_seconds=60)
    assert (outcome.error, outcome.output.split()) == (None, ["2300"])
    assert outcome.peak_megabytes < 300


@F.register
class Watched(F.FeaturesDict):
    """Notes the number of examples in each chunk."""

    chunks = []  # noqa: RUF012

    def encode_batch(self, examples):
        self.chunks.append(len(examples))
        return super().encode_batch(examples)


def chunks_of(path, source, features, **options):
    Watched.chunks.clear()
    write(path, {"train": source}, features=Watched(features), **options)
    return Watched.chunks


TEXTS = ["x"] * 300 + ["y" * 200_000] * 60
LAYOUTS = {
    "strings": lambda: pa.array(TEXTS),
    "views": lambda: pa.array(["cut", *TEXTS], pa.string_view())[1:],
    "chunks": lambda: pa.chunked_array([TEXTS[:7], [], TEXTS[7:]], pa.large_string()),
    "runs": lambda: pa.RunEndEncodedArray.from_arrays([300, 360], [TEXTS[0], TEXTS[-1]]),
    "objects": lambda: np.array(TEXTS, object),
}


@pytest.mark.parametrize("nesting", ["plain", "lists", "structs"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_of_a_column_is_cut_by_what_it_holds(tmp_path, layout, nesting):
    column, feature = LAYOUTS[layout](), F.Text()
    if nesting != "plain":
        column = pa.array(column) if layout in ("chunks", "objects") else column
    if nesting == "lists":
        column, feature = pa.ListArray.from_arrays(np.arange(361), column), F.Sequence(feature)
    elif nesting == "structs":
        column, feature = pa.StructArray.from_arrays([column], ["y"]), {"y": feature}
    chunks = chunks_of(tmp_path, {"x": column}, {"x": feature})
    assert sum(chunks) == 360
    assert 6 <= len(chunks) <= 12


def test_ten_times_the_features_do_not_take_ten_times_the_chunks(tmp_path):
    def chunks(width):
        columns = {f"c{n}": np.arange(60) for n in range(width)}
        return len(chunks_of(tmp_path / str(width), columns, dict.fromkeys(columns, "int64")))

    assert chunks(12_000) <= chunks(1_200) + 2


def test_bad_examples_do_not_each_cost_a_pass_over_the_rest(tmp_path):
    numbers = np.where(np.arange(20_000) % 100 == 99, 1000, 1)
    with pytest.warns(match="skipped 200 bad"):
        chunks = chunks_of(tmp_path, {"x": numbers}, {"x": "int8"}, skip_bad=200)
    assert sum(chunks) < 15 * len(numbers)
    assert len(load(tmp_path)) == 19_800


def test_a_writer_with_many_splits_keeps_few_files_open(tmp_path):
    code = """
        import resource
        from recordloom.builders import Writer
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        with Writer(sys.argv[1], features={"id": "int64"}) as writer:
            for first in (0, 2):
                for split in range(200):
                    writer.write_batch({"id": [first, first + 1]}, split=f"s{split}")
    """
    done = run_python(code, tmp_path)
    assert done.returncode == 0, done.stderr
    assert [row["id"] for row in load(tmp_path, "all")] == [0, 1, 2, 3] * 200


def test_a_key_that_equals_a_position_is_still_named(tmp_path):
    with (
        pytest.raises(ValueError, match="example 0: 2 examples have this key"),
        Writer(tmp_path, features=FEATURES, shuffle=True) as writer,
    ):
        writer.write({"id": 0, "text": ""})
        writer.write({"id": 1, "text": ""}, key=0)


def test_an_array_of_many_empty_rows_costs_nothing(tmp_path):
    features = {"t": F.Tensor(shape=(None, None), dtype="float32", encoding="bytes")}
    with pytest.raises(ExampleError, match="may multiply to"):  # No reader would take it.
        write(tmp_path / "a", {"train": [{"t": np.zeros((2**40, 0))}]}, features=features)
    rows = [{"t": np.zeros((2**31, 0), np.float32)}]
    write(tmp_path / "a", {"train": rows}, features=features)
    assert load(tmp_path / "a")[0]["t"].shape == (2**31, 0)
