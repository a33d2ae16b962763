"""Writing values with a connector, and checking what each reader gives back."""

from __future__ import annotations

import contextlib
import json
import numbers
import pickle
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from pathlib import Path
from typing import Any

from .. import features as F
from ..builders import write
from ..caught_warnings import collecting_warnings
from ..features.columns.backends import import_tensorflow
from ..features.tfds import describe_for_tfds
from ..pipelines import load
from ..records.arguments import as_flag, require_kind
from ..records.errors import DataWarning, Error, ExampleError, UsageError
from .compare import compare_batch, compare_example, require
from .reference_reader import as_rows, expected_batch


def check_connector(
    connector: F.FeatureConnector,
    cases: Iterable[tuple[Any, Any]],
    *,
    refused: Iterable[Any] = (),
    tolerance: float = 0,
    tensorflow: bool = True,
) -> None:
    """Checks a connector alone, optional, and nested in dicts and Sequences.

    >>> check_connector(F.Scalar("uint8"), [(3.0, 3)], refused=[300, 3.9], tensorflow=False)

    Args:
        connector: The connector to check.
        cases: Pairs of a value to write and the value that NumPy readers must return. Each is
            written several times, so it cannot be an iterator or an open file.
        refused: Values that must raise an `ExampleError` which says where they stood.
        tolerance: How far a number may be from the expected one, as lossy media needs.
        tensorflow: False leaves out the TensorFlow readers, and does not import TensorFlow.
    """
    require_kind("connector", connector, F.FeatureConnector, "an instance of a connector")
    cases, tensorflow = _pairs(cases), as_flag("tensorflow", tensorflow)
    if isinstance(refused, str | bytes) or not isinstance(refused, Iterable):
        raise UsageError(f"refused must be a list of values, not {refused!r:.80}")
    check_round_trip(
        {"value": connector},
        [({"value": given}, {"value": expected}) for given, expected in cases],
        tolerance=tolerance,
        tensorflow=False,
    )
    with _step("replace(optional=True)"):
        optional = connector.replace(optional=True)
    require(optional.optional, "the constructor must pass optional= on to super().__init__")
    nested = {
        "value": connector,
        "optional": optional,
        "sequence": F.Sequence(connector),
        "pairs": F.Sequence(F.Sequence(connector, length=2)),
        "items": F.Sequence({"optional": optional}),
    }
    givens, expecteds = zip(*cases, strict=True)
    examples = zip(_nested_examples(givens), _nested_examples(expecteds), strict=True)
    check_round_trip(nested, examples, tolerance=tolerance, tensorflow=tensorflow)
    for value in refused:
        _check_refusal(connector, givens[0], value)


def check_round_trip(
    features: F.FeaturesDict | Mapping[str, Any],
    cases: Iterable[tuple[Any, Any]],
    *,
    tolerance: float = 0,
    tensorflow: bool = True,
) -> None:
    """Checks that examples are written, and read back singly and in ragged and padded batches.

    The schema must also come back equal from its config, from a pickle and from the directory.

    Args:
        features: The schema of a whole example.
        cases: Pairs of an example to write and the example that NumPy readers must return.
        tolerance: How far a number may be from the expected one.
        tensorflow: False leaves out the TensorFlow readers.
    """
    schema = features if isinstance(features, F.FeaturesDict) else F.FeaturesDict(features)
    cases, tensorflow = _pairs(cases), as_flag("tensorflow", tensorflow)
    if not (isinstance(tolerance, numbers.Real) and tolerance >= 0):
        raise UsageError(f"tolerance must be a number from 0 up, not {tolerance!r}")
    givens, expecteds = map(list, zip(*cases, strict=True))
    with _step("serialize_example"):
        records = [schema.serialize_example(example) for example in givens]
    _check_copies(schema, givens, records)
    with tempfile.TemporaryDirectory() as folder:
        with _step("write"):
            with collecting_warnings() as warned:
                write(
                    Path(folder, "data"), {"train": iter(givens)}, features=schema, progress=False
                )
            notes = describe_for_tfds(schema).notes
            for message in warned:
                if not any(note in message for note in notes):
                    warnings.warn(message, DataWarning, stacklevel=2)
        with _step("load"):
            dataset = load(Path(folder, "data"))
            require(dataset.features == schema, f"the features are now {dataset.features}")
            require(list(dataset.records()) == records, "records differ from those written singly")
        with _step("NumPy examples"):
            singly = map(schema.deserialize_example_np, records)
            for found in (singly, dataset):
                for example, expected in zip(found, expecteds, strict=True):
                    compare_example(schema, example, as_rows(schema, expected), tolerance, "")
        for pad in (False, True):
            expected = expected_batch(schema, expecteds, pad)
            with _step(f"NumPy batch, pad={pad}"):
                (batch,) = dataset.batches(len(cases), pad=pad)
                compare_batch(batch, expected, tolerance)
            if tensorflow:
                with _step(f"tf.data batch, pad={pad}"):
                    (batch,) = dataset.as_tf(len(cases), pad=pad)
                    compare_batch(batch, expected, tolerance)
    if tensorflow:
        with _step("tf.data examples"):
            source = import_tensorflow().data.Dataset.from_tensor_slices(records)
            for example, one in zip(source.map(schema.deserialize_example), expecteds, strict=True):
                compare_batch(example, expected_batch(schema, [one], False), tolerance, first=1)


def _pairs(cases: Any) -> list[Any]:
    require_kind("cases", cases, Iterable, "a list of pairs")
    pairs = list(cases)
    require(bool(pairs), "give at least one case")
    for pair in pairs:
        if isinstance(pair, str | bytes | Mapping) or not isinstance(pair, Sized) or len(pair) != 2:
            raise UsageError(f"each case must be a pair (written, expected), not {pair!r:.80}")
    return pairs


def _nested_examples(values: tuple[Any, ...]) -> list[dict[str, Any]]:
    """Examples for `check_connector`'s schema, with lists that are full, empty and uneven."""
    examples = [
        {
            "value": value,
            "optional": value,
            "sequence": list(values[at:]),
            "pairs": [[value, values[0]]] * (at % 2 + 1),
            "items": [{"optional": None}, {"optional": value}],
        }
        for at, value in enumerate(values)
    ]
    empty: dict[str, Any] = {
        "value": values[0],
        "optional": None,
        "sequence": [],
        "pairs": [],
        "items": [],
    }
    return [examples[0], empty, *examples[1:]]


def _check_copies(schema: F.FeaturesDict, examples: list[Any], records: list[bytes]) -> None:
    copiers: dict[str, Callable[[], Any]] = {
        "config": lambda: F.from_config(json.loads(json.dumps(schema.to_config()))),
        "pickle": lambda: pickle.loads(pickle.dumps(schema)),
    }
    for name, copier in copiers.items():
        with _step(name):
            copy = copier()
            require(copy == schema and repr(copy) == repr(schema), f"it came back as {copy}")
            written = copy.encode_batch(examples).to_pylist()
            require(written == records, "the copy, given one batch, wrote other records")


def _check_refusal(connector: F.FeatureConnector, good: Any, bad: Any) -> None:
    features = F.FeaturesDict({"sequence": F.Sequence(connector)})
    try:
        features.encode_batch([{"sequence": [good]}, {"sequence": [good, good, bad]}])
    except ExampleError as error:
        is_placed = (error.index, error.path[:2]) == (1, ("sequence", 2))
        require(is_placed, f"the error for {bad!r:.80} blames another value: {error}")
    except Exception as error:
        raise AssertionError(f"{bad!r:.80} raised {error!r}; raise ValueError for it") from error
    else:
        raise AssertionError(f"{bad!r:.80} was accepted")


@contextlib.contextmanager
def _step(name: str) -> Iterator[None]:
    """Says which step failed, whatever the failure was."""
    try:
        yield
    except (AssertionError, Error) as error:
        raise AssertionError(f"{name}: {error}") from error
    except Exception as error:
        raise AssertionError(f"{name}: {error!r}") from error
