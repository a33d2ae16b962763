"""The codec in use and the reference codec, held against TensorFlow's protos on random records."""

import random
from collections import Counter

import pytest
from google.protobuf.message import DecodeError

from recordloom.records.buffers import binary_array
from recordloom.records.core import kernels, reference
from recordloom.records.errors import MismatchError
from recordloom.records.example import decode, encode
from recordloom.records.example.value_lists import Kind
from recordloom.records.record_batch import Records
from support.encodings import KINDS, Scribbler, mutate
from support.examples import columns_view, example_view, field, lists_view, protos, sequence_view

DECLARED = {key: Kind(kind) for key, kind in KINDS.items()}
both_messages = pytest.mark.parametrize("with_lists", [False, True], ids=["Example", "Sequence"])


@pytest.fixture(autouse=True, params=[kernels, reference], ids=["in use", "reference"])
def codec(request, monkeypatch):
    for module in (decode, encode):
        monkeypatch.setattr(module, "kernels", request.param)


def by_protobuf(payload, with_lists):
    """The context and the feature lists, or None if the bytes do not parse."""
    try:
        return sequence_view(payload) if with_lists else (example_view(payload), {})
    except DecodeError:
        return None


def features_in(view):
    context, lists = view
    return [*context.items(), *((key, step) for key in lists for step in lists[key] if step)]


def has_declared_kinds(view, kinds):
    return all(kinds.get(key, kind) == kind for key, (kind, _) in features_in(view))


def only(keys, view):
    return tuple({key: part[key] for key in part if key in keys} for part in view)


def decoded(payloads, with_lists, kinds, **options):
    if with_lists:
        return decode.decode_sequence_examples(Records.of(payloads), kinds, kinds, **options)
    return decode.decode_examples(Records.of(payloads), kinds, **options), {}


def by_us(payloads, with_lists, kinds, **options):
    context, lists = decoded(payloads, with_lists, kinds, **options)
    count = len(payloads)
    return list(zip(columns_view(context, count), lists_view(lists, count), strict=True))


def random_records(rng, with_lists, count):
    scribbler = Scribbler(rng, rng.choice([0, 0.03, 0.1, 0.3]))
    payloads = [scribbler.record() for _ in range(count)]
    return payloads, [by_protobuf(payload, with_lists) for payload in payloads]


@both_messages
def test_every_legal_encoding(with_lists):
    for seed in range(100):
        rng = random.Random(seed)
        payloads, views = random_records(rng, with_lists, rng.choice([1, 2, 9]))
        some = {key: DECLARED[key] for key in rng.sample(list(KINDS), 4)}
        assert by_us(payloads, with_lists, DECLARED) == views, seed
        assert by_us(payloads, with_lists, some) == [only(some, view) for view in views], seed
        valued = {key for _, lists in views for key, steps in lists.items() if any(steps)}
        found = [(view[0], only(valued, view)[1]) for view in views]
        assert by_us(payloads, with_lists, None) == found, seed


@both_messages
def test_what_was_read_is_written_as_protobuf_would(with_lists):
    message = protos().SequenceExample if with_lists else protos().Example
    for seed in range(50):
        payloads, views = random_records(random.Random(seed), with_lists, 5)
        context, lists = decoded(payloads, with_lists, DECLARED)
        pieces = encode.encode_examples(context, 5, feature_lists=lists if with_lists else None)
        written = binary_array(*pieces).to_pylist()
        assert [by_protobuf(payload, with_lists) for payload in written] == views, seed
        # Protobuf chooses its own order of keys.
        theirs = [message.FromString(payload).SerializeToString() for payload in written]
        assert list(map(sorted, written)) == list(map(sorted, theirs)), seed


@both_messages
def test_bad_records_are_refused_where_protobuf_refuses_them(with_lists):
    outcomes = Counter()
    for seed in range(700):
        rng = random.Random(seed)
        if seed % 2:
            payload = Scribbler(rng, 0.15, wrongness=0.01).record()
        else:
            payload = mutate(rng, Scribbler(rng, 0.1).record())
        view, payloads = by_protobuf(payload, with_lists), [b"", payload, b""]
        if view is None:
            outcomes["malformed"] += 1
            with pytest.raises(MismatchError, match="bytes that are not one") as caught:
                decoded(payloads, with_lists, None)
            assert caught.value.index == 1
            with pytest.raises(MismatchError, match="bytes that are not one"):
                decoded(payloads, with_lists, DECLARED, strict=True)
        elif has_declared_kinds(view, DECLARED):
            outcomes["read"] += 1
            assert by_us(payloads, with_lists, DECLARED)[1] == only(DECLARED, view), seed
        else:
            outcomes["wrong kind"] += 1
            with pytest.raises(MismatchError, match="expected a list of") as caught:
                decoded(payloads, with_lists, DECLARED)
            assert caught.value.index == 1
    assert min(outcomes["malformed"], outcomes["read"]) > 100 and outcomes["wrong kind"]


def test_strict_refuses_exactly_the_values_that_would_be_left_behind():
    refused = 0
    for seed in range(200):
        rng = random.Random(seed)
        (payload,), (view,) = random_records(rng, True, 1)
        # Without any value, unknown fields would show it to be another message.
        payload += field(1, field(1, field(1, b"own"), field(2, field(3))))
        kinds = {key: DECLARED[key] for key in rng.sample(list(KINDS), 7)} | {"own": Kind.INT64}
        lost = {key for key, (_, values) in features_in(view) if values and key not in kinds}
        try:
            decoded([payload], True, kinds, strict=True)
        except MismatchError as error:
            refused += 1
            assert "not declared" in str(error) and error.path[0] in lost, seed
        else:
            assert not lost, seed
    assert 40 < refused < 160


def wrappers(is_list):
    """What leads from each level of a record to the next, down to a list of integers."""
    to_feature = [(b"", 2 if is_list else 1), (b"", 1), (field(1, b"c"), 2)]
    return to_feature + [(b"", 1)] * is_list + [(b"", 3)]


@pytest.mark.parametrize("is_list", [False, True])
def test_groups_nest_as_deeply_as_in_protobuf(is_list):
    for level in range(len(wrappers(is_list)) + 1):
        outcomes = set()
        for depth in range(92, 104):
            payload = b"\x4b" * depth + b"\x4c" * depth
            for before, number in reversed(wrappers(is_list)[:level]):
                payload = before + field(number, payload)
            try:
                found = by_us([payload], True, DECLARED)[0]
            except MismatchError:
                found = None
            assert found == by_protobuf(payload, True), (level, depth)
            outcomes.add(found is None)
        assert outcomes == {False, True}
