"""What `load` gives for others' files, held against protobuf, TensorFlow and TFDS."""

import gzip
import json
import random
import struct
import zlib

import numpy as np
import pytest

import recordloom as rl
from recordloom import features as F
from recordloom.pipelines.dataset import internals
from support import DATA, needs_data
from support.examples import field, framed, header, protos, varint
from support.foreign import (
    KINDLESS,
    entry,
    example,
    flip,
    floats,
    ids,
    ints,
    numbered,
    save,
    sequence_example,
    strings,
)
from support.values import plain

EXPECTED = json.loads((DATA / "records/expected.json").read_text()) if DATA.is_dir() else {}


def by_protobuf(payload):
    """Each key's values, or each step's. Keys without values are left out."""

    def values(feature):
        kind = feature.WhichOneof("kind")
        return list(getattr(feature, kind).value) if kind else []

    message = protos().SequenceExample.FromString(payload)
    found = {key: values(feature) for key, feature in message.context.feature.items()}
    for key, steps in message.feature_lists.feature_list.items():
        found[key] = [values(step) for step in steps.feature]
    return {key: value for key, value in found.items() if value}


def by_us(dataset):
    """The same, from the NumPy examples."""
    sources = internals(dataset).view.parser.schema.sources

    def as_list(value):
        return value if isinstance(value, list) else [] if value is None else [value]

    def flat(example, path=""):
        for name, value in example.items():
            if isinstance(value, dict):
                yield from flat(value, f"{path}{name}/")
            elif value := as_list(value):
                source = sources[path + name]
                yield source.key, list(map(as_list, value)) if source.is_feature_list else value

    return [dict(flat(plain(example))) for example in dataset]


def text(examples):
    """A form in which NaN equals itself."""
    return [repr(sorted(example.items())) for example in examples]


@needs_data
@pytest.mark.parametrize("name", EXPECTED)
def test_public_files(name):
    import tensorflow as tf

    path, expected = DATA / "records" / name, EXPECTED[name]
    dataset = rl.load(path, decode=False)
    compression = {"none": "", "gzip": "GZIP"}[expected["compression"]]
    payloads = list(tf.data.TFRecordDataset(str(path), compression).as_numpy_iterator())
    assert (len(dataset), list(dataset.records())) == (expected["num_records"], payloads)
    assert rl.verify(path).ok
    if expected["kind"] == "other":
        with pytest.raises(rl.Error, match="not Examples"):
            list(dataset)
        return
    lists = expected.get("feature_lists", {})
    sources = internals(dataset).view.parser.schema.sources
    assert sources.keys() == expected["features"].keys() | lists.keys()
    for key, facts in (expected["features"] | lists).items():
        feature = dataset.features[key]
        assert facts["kind"] in (None, sources[key].kind.name.lower())
        assert sources[key].is_feature_list == (key in lists)
        if facts["min_len"] == facts["max_len"] > 0:
            size = () if facts["max_len"] == 1 else (facts["max_len"],)
            assert feature.shape[key in lists :] == size
        assert feature.optional or facts["present_in"] == len(dataset)
    assert text(by_us(dataset)) == text(map(by_protobuf, payloads))
    ours, theirs = dataset.batches(500), dataset.as_tf(500)
    np.testing.assert_equal(list(map(plain, theirs)), list(map(plain, ours)))


UNKNOWN = field(9, b"?")
KEY, ONE = field(1, b"x"), field(1, varint(1))


def x(*feature):
    return field(1, entry("x", *feature))


ENCODINGS = {
    "unpacked ints": x(field(3, b"\x08\x01\x08\x02")),
    "unpacked floats": x(field(2, b"\x0d" + struct.pack("<f", 1), b"\x0d" + struct.pack("<f", 2))),
    "two packed runs": x(field(3, ONE, field(1, varint(2)))),
    "two packed runs of floats": x(field(2, *[field(1, struct.pack("<f", 1))] * 2)),
    "packed, then unpacked": x(field(3, ONE, b"\x08\x02")),
    "unpacked, then packed": x(field(3, b"\x08\x02", ONE)),
    "a duplicate key": field(1, entry("x", ints(1)), entry("x", ints(2))),
    "concatenated messages": x(ints(1)) + example({"y": ints(3), "x": ints(2)}),
    "value before key": field(1, field(1, field(2, ints(1)), KEY)),
    "no key": field(1, field(1, field(2, ints(1)))),
    "no value": field(1, field(1, KEY), entry("y", ints(1))),
    "unknown in Example": UNKNOWN + x(ints(1)) + UNKNOWN,
    "unknown after the kind": x(ints(1), UNKNOWN),
    "unknown after a run": x(field(3, ONE, UNKNOWN)),
    "unknown in Features": field(1, UNKNOWN, entry("x", ints(1))),
    "unknown before the kind": x(UNKNOWN, ints(1)),
    "unknown before a run": x(field(3, UNKNOWN, ONE)),
    "unknown in a bytes list": x(field(1, field(1, b"a"), UNKNOWN, field(1, b"b"))),
    "unknown in an entry": field(1, field(1, KEY, field(2, ints(1)), UNKNOWN), entry("y", ints(1))),
    "a kind twice": x(ints(1), ints(2)),
    "two kinds": x(floats(1), ints(2)),
    "no kind": example({"x": KINDLESS, "y": ints(1)}),
    "an empty list": x(ints()),
    "a padded length": field(1, entry("x", b"\x1a\x83\x00" + ONE)),
    "a negative number": x(ints(-(2**63))),
    "a duplicate list": field(2, *(entry("x", field(1, ints(n))) for n in (1, 2))),
    "unpacked steps": sequence_example({}, {"x": [field(3, b"\x08\x01\x08\x02")]}),
    "two runs in a step": sequence_example({}, {"x": [field(3, ONE, ONE)]}),
    "kindless and empty steps": sequence_example({}, {"x": [KINDLESS, ints(), ints(1)]}),
    "a list before its key": field(2, field(1, field(2, field(1, ints(1))), KEY)),
}


@pytest.mark.filterwarnings("ignore::recordloom.DataWarning")
@pytest.mark.parametrize("case", ENCODINGS)
def test_every_legal_encoding(tmp_path, case):
    for payloads in ([ENCODINGS[case]], [ENCODINGS[case], b""] * 40):
        dataset = rl.load(save(tmp_path / "file", payloads))
        assert by_us(dataset) == list(map(by_protobuf, payloads))
    assert list(map(plain, dataset.as_tf(50))) == list(map(plain, dataset.batches(50)))


def test_a_key_that_is_not_utf8(tmp_path):
    bad = field(1, field(1, field(1, b"\xff"), field(2, ints(1))))
    with pytest.raises(rl.MismatchError, match="record 2"):
        list(rl.load(save(tmp_path / "file", [*numbered([1, 2]), bad])))


@pytest.mark.parametrize("pack", [bytes, gzip.compress, zlib.compress])
def test_a_cut_file_never_ends_silently(tmp_path, pack):
    import tensorflow as tf

    whole, last = pack(framed(numbered(range(3)))), len(framed(numbered(range(2))))
    (path := tmp_path / "file").write_bytes(whole[: last + 5] if pack is bytes else whole[:-2])
    dataset, message = rl.load(path), r"file, record [23], offset \d+"
    for read in (list, len, lambda d: list(d.batches(2))):
        with pytest.raises(rl.DamageError, match=message):
            read(dataset)
    with pytest.raises((tf.errors.OpError, rl.DamageError), match=message):
        list(dataset.as_tf(2))


def test_one_flipped_bit_in_the_first_of_three(tmp_path):
    flip(path := save(tmp_path / "file", numbered(range(3))), 14)
    with pytest.raises(rl.DamageError, match="file, record 0, offset 0"):
        list(rl.load(path))
    dataset = rl.load(path, on_damage="skip")
    with pytest.warns(rl.DataWarning, match="record 0, offset 0"):
        assert ids(dataset) == [1, 2]
    assert [damage.record for damage in dataset.damage] == [0]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_an_absurd_length(tmp_path, pack):
    (tmp_path / "file").write_bytes(pack(header(2**40) + b"rest"))
    with pytest.raises(rl.RecordError, match="1,099,511,627,776"):
        rl.load(tmp_path / "file")


def test_a_decompression_bomb(tmp_path):
    path = save(tmp_path / "file", [example({"x": strings(bytes(1 << 16))})] * 99, gzip.compress)
    with pytest.raises(rl.LimitError, match="decompressed_bytes"):
        rl.load(path, limits=rl.Limits(decompressed_bytes=1 << 20))


def test_empty_and_reversed_slices(tmp_path):
    path = save(tmp_path / "file", numbered(range(30)))
    assert list(rl.load(path, "train[:0shard]")) == []
    with pytest.raises(rl.UsageError, match="after its end"):
        rl.load(path, "train[20:10]")


def random_payloads(rng):
    def context():
        words = [rng.choice(["a", "é", ""]) for _ in range(rng.randrange(3))]
        return {"id": ints(rng.getrandbits(40)), "p/w": strings(*words), "f": floats(0.5, 2)}

    if rng.random() < 0.6:
        return [example(context()) for _ in range(rng.choice([3, 40]))]
    steps = [[ints(*range(rng.randrange(3))) for _ in range(rng.randrange(3))] for _ in range(30)]
    return [sequence_example(context(), {"s": s}) for s in steps]


def mutated(rng, data):
    data, at = bytearray(data), rng.randrange(len(data))
    match rng.randrange(4):
        case 0:
            del data[at:]
        case 1:
            data[at] ^= 1 << rng.randrange(8)
        case 2:
            del data[at : at + rng.randrange(1, 9)]
        case _:
            source = rng.randrange(len(data))
            data[at:at] = data[source : source + rng.randrange(1, 30)]
    return bytes(data)


@pytest.mark.filterwarnings("ignore::recordloom.DataWarning")
def test_mutated_payloads_give_protobufs_values_or_an_error(tmp_path):
    outcomes = []
    for seed in range(400):
        rng = random.Random(seed)
        payloads = random_payloads(rng)
        at = rng.randrange(len(payloads))
        payloads[at] = mutated(rng, payloads[at])
        try:
            found = by_us(rl.load(save(tmp_path / "file", payloads)))
        except rl.Error:
            outcomes.append("error")
        else:
            assert text(found) == text(map(by_protobuf, payloads)), seed
            outcomes.append("read")
    assert min(outcomes.count("error"), outcomes.count("read")) > 20


@pytest.mark.filterwarnings("ignore::recordloom.DataWarning")
def test_mutated_shards_give_intact_records_or_an_error(tmp_path):
    refused = 0
    for seed in range(150):
        rng = random.Random(seed)
        payloads = random_payloads(rng)
        pack = rng.choice([bytes, bytes, gzip.compress, zlib.compress])
        data = mutated(rng, pack(framed(payloads)))
        if seed % 15 == 0:
            data, pack = framed(payloads[:2]), bytes
        (path := tmp_path / "file").write_bytes(data)
        expected = text(map(by_protobuf, payloads))
        try:
            found = text(by_us(rl.load(path)))
        except rl.Error:
            assert not rl.verify(path).ok, seed
            refused += 1
        else:
            # Only a cut at the very end of a record leaves no trace.
            assert found == expected[: len(found)], seed
            assert found == expected or data == framed(payloads[: len(found)]), seed
        kept = text(by_us(rl.load(path, on_damage="skip")))
        remaining = iter(expected)
        assert all(example in remaining for example in kept), seed
        if pack is bytes:
            assert len(kept) == sum(framed([payload]) in data for payload in payloads), seed
    assert 100 < refused <= 140


@pytest.mark.parametrize("file_format", ["tfrecord", "array_record", "parquet"])
def test_directories_that_tfds_wrote(tmp_path, offline_tfds, file_format):
    import tensorflow_datasets as tfds

    class Numbers(tfds.core.GeneratorBasedBuilder, skip_registration=True):
        VERSION = "1.0.0"

        def _info(self):
            features = {"id": np.int64, "label": tfds.features.ClassLabel(names=["a", "b"])}
            return tfds.core.DatasetInfo(
                builder=self, features=tfds.features.FeaturesDict(features), disable_shuffling=True
            )

        def _split_generators(self, manager):
            return {"train": self._generate_examples()}

        def _generate_examples(self):
            yield from ((n, {"id": 10 * n, "label": n % 2}) for n in range(30))

    builder = Numbers(data_dir=tmp_path / "tfds", file_format=file_format)
    builder.download_and_prepare(
        download_config=tfds.download.DownloadConfig(try_download_gcs=False, num_shards=2)
    )
    dataset = rl.load(tmp_path / "tfds" / "numbers")
    assert ids(dataset) == list(range(0, 300, 10))
    assert (dataset[17]["id"], dataset.features["label"].names) == (170, ["a", "b"])
    assert [int(n) for batch in dataset.as_tf(7) for n in batch["id"]] == ids(dataset)
    assert rl.verify(builder.data_dir).ok
    with pytest.raises(rl.MismatchError, match=r"00001-of-00002, record 11.*'id'"):
        list(rl.load(builder.data_dir, features={"id": F.Scalar("uint8")}))

    next(builder.data_path.glob("*00000-of*")).unlink()
    result = rl.repair(builder.data_dir, tmp_path / "repaired")
    assert (result.kept, result.lost, rl.verify(result.path).ok) == (15, 15, True)
    theirs = tfds.builder_from_directory(result.path)
    assert theirs.info.features["label"].names == ["a", "b"]
    assert ids(theirs.as_dataset(split="train")) == list(range(150, 300, 10))
