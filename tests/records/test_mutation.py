"""Whatever happens to the bytes, the result is what protobuf reads or an error."""

import gzip
import random
import zlib

import pytest
from google.protobuf.message import DecodeError

from recordloom.records.errors import DamageError, Error, MismatchError
from recordloom.records.example.decode import decode_examples, decode_sequence_examples
from recordloom.records.record_batch import Records
from recordloom.records.tfrecord.file import RecordFile
from support.encodings import mutate
from support.examples import (
    columns_view,
    encoded,
    example_view,
    framed,
    lists_view,
    random_columns,
    random_sequence_examples,
    read_all,
    sequence_view,
)


def has_one_kind_per_key(pairs):
    pairs = set(pairs)
    return len(pairs) == len(dict(pairs))


@pytest.mark.parametrize("seed", range(40))
def test_mutated_examples(seed):
    rng = random.Random(seed)
    count = rng.choice([1, 3, 15, 30])
    columns = random_columns(rng, count)
    clean = encoded(columns, count).to_pylist()
    clean_views = [example_view(payload) for payload in clean]
    for _ in range(40):
        payloads, views, row = list(clean), list(clean_views), rng.randrange(count)
        payloads[row] = mutate(rng, payloads[row])
        records = Records.of(payloads)
        try:
            views[row] = example_view(payloads[row])
        except DecodeError:
            with pytest.raises(MismatchError) as caught:
                decode_examples(records)
            assert caught.value.index == row
            continue
        pairs = [(key, kind) for view in views for key, (kind, _) in view.items()]
        for kinds in (None, dict(pairs)):
            if has_one_kind_per_key(pairs):
                assert columns_view(decode_examples(records, kinds), count) == views
            else:
                with pytest.raises(MismatchError, match="expected a list of"):
                    decode_examples(records, kinds)


@pytest.mark.parametrize("seed", range(20))
def test_mutated_sequence_examples(seed):
    rng = random.Random(seed)
    count = rng.choice([1, 4, 30])
    clean = random_sequence_examples(rng, count)
    clean_views = [sequence_view(payload) for payload in clean]
    for _ in range(40):
        payloads, views, row = list(clean), list(clean_views), rng.randrange(count)
        payloads[row] = mutate(rng, payloads[row])
        try:
            views[row] = sequence_view(payloads[row])
        except DecodeError:
            with pytest.raises(MismatchError):
                decode_sequence_examples(Records.of(payloads))
            continue
        in_context = [(key, kind) for view in views for key, (kind, _) in view[0].items()]
        in_lists = [
            (key, step[0])
            for view in views
            for key, steps in view[1].items()
            for step in filter(None, steps)
        ]
        if not (has_one_kind_per_key(in_context) and has_one_kind_per_key(in_lists)):
            with pytest.raises(MismatchError, match="expected a list of"):
                decode_sequence_examples(Records.of(payloads))
            continue
        context, lists = decode_sequence_examples(Records.of(payloads))
        assert columns_view(context, count) == [view[0] for view in views]
        valued = {key for view in views for key, steps in view[1].items() if any(steps)}
        assert lists_view(lists, count) == [
            {key: steps for key, steps in view[1].items() if key in valued} for view in views
        ]


def intact_frames(data, payloads):
    """The payloads whose whole frames are in `data`, in order."""
    found = []
    for payload in payloads:
        frame, at = framed([payload]), -1
        while (at := data.find(frame, at + 1)) >= 0:
            found.append((at, payload))
    return [payload for _, payload in sorted(found)]


@pytest.mark.parametrize("seed", range(30))
def test_mutated_shards(tmp_path, seed):
    rng = random.Random(seed)
    sizes = rng.choice([[20], [8, 9, 40, 300]])
    payloads = [rng.randbytes(rng.choice(sizes)) for _ in range(rng.choice([2, 25]))]
    for trial in range(30):
        data = framed(payloads)
        for _ in range(rng.choice([1, 1, 2, 4])):
            data = mutate(rng, data)
        intact = intact_frames(data, payloads)
        (path := tmp_path / str(trial)).write_bytes(rng.choice([bytes, gzip.compress])(data))
        file, found = RecordFile(path), []
        assert read_all(file, on_damage=found.append) == intact
        assert sum(damage.bytes_lost for damage in found) == len(data) - len(framed(intact))
        if found:
            with pytest.raises(DamageError):
                read_all(file)
        else:
            assert read_all(file) == list(file.take(range(len(file)))) == intact


@pytest.mark.parametrize("pack", [gzip.compress, zlib.compress])
@pytest.mark.parametrize("seed", range(8))
def test_mutated_compressed_bytes(tmp_path, seed, pack):
    rng = random.Random(seed)
    payloads = [b"%d," % number * rng.randrange(1, 30) for number in range(40)]
    clean = pack(framed(payloads))
    for trial in range(40):
        (path := tmp_path / str(trial)).write_bytes(mutate(rng, clean))
        file, found = RecordFile(path), []
        kept = read_all(file, on_damage=found.append)
        assert set(kept) <= set(payloads)
        if found:
            with pytest.raises(Error):
                read_all(file)
        else:
            assert read_all(file) == kept == payloads * (len(kept) // 40)
