"""Transforms in order, checked against a dataset's features before any record is read."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from ...features import FeatureConnector, FeaturesDict, as_connector
from ...features.columns.backends import NUMPY, Backend, named_ops
from ...features.columns.types import Column, count_rows, pick
from ...features.connectors.features_dict import did_you_mean
from ...features.deferred import resolved
from ...records.errors import SchemaError, UsageError, ValueAtError
from ..feature_paths import no_such_feature, paths_of
from .check_outputs import conformed
from .ops import GraphOps, Ops
from .requirements import as_need, unmet
from .transform import Transform


@dataclass(frozen=True)
class _Step:
    """One transform, with the keys of each input and the name and connector of each output."""

    label: str
    transform: Transform
    sources: dict[str, tuple[str, ...]]
    targets: dict[str, tuple[str, FeatureConnector]]

    def run(self, columns: dict[str, Column], ops: Ops) -> dict[str, Column]:
        given = {
            name: resolved(
                pick(columns, keys, ops.backend), prefer_stored=name in self.transform._takes_stored
            )
            for name, keys in self.sources.items()
        }
        rows = count_rows(given, NUMPY) if ops.backend is NUMPY else None
        try:
            made = self.transform.apply(given, ops)
        except ValueAtError as error:
            error.reason = f"{self.label}: {error.reason}"
            (keys, *others) = self.sources.values()
            error.path = () if others else (*keys, *error.path)
            raise
        if not isinstance(made, Mapping) or made.keys() != self.targets.keys():
            found = list(made) if isinstance(made, Mapping) else type(made).__name__
            raise SchemaError(
                f"{self.label}: apply() must return a dict of {list(self.targets)}, found {found}"
            )
        results = {}
        for name, (target, feature) in self.targets.items():
            try:
                results[target] = conformed(made[name], feature, rows, ops)
            except SchemaError as error:
                raise SchemaError(f"{self.label}, output {name!r}: {error}") from None
        return results


class Chain:
    """Transforms that fit some features, and each other.

    Raises:
        RequirementError: It lists every missing input, mismatch and name clash in the chain.

    Attributes:
        features: The given features, then the outputs.
    """

    def __init__(self, features: FeaturesDict, transforms: Iterable[Transform]) -> None:
        checker = _Checker(features)
        steps = [checker.add(number, t) for number, t in enumerate(transforms, 1)]
        if checker.problems:
            raise unmet("the transforms", checker.problems)
        self._steps = [step for step in steps if step]
        self._given = features
        self.features = features | checker.made

    @property
    def inputs(self) -> tuple[str, ...]:
        """The paths of the given features that the transforms read."""
        read = (keys for step in self._steps for keys in step.sources.values())
        return tuple(dict.fromkeys("/".join(keys) for keys in read if keys[0] in self._given))

    def leading_to(self, outputs: Iterable[str]) -> Chain:
        """The chain of only those transforms that these outputs depend on."""
        chain, needed = copy.copy(self), set(outputs)
        chain._steps = []
        for step in reversed(self._steps):
            if needed.intersection(name for name, _ in step.targets.values()):
                chain._steps.insert(0, step)
                needed.update(keys[0] for keys in step.sources.values())
        made = dict(target for step in chain._steps for target in step.targets.values())
        chain.features = self._given | made
        return chain

    @property
    def takes_stored(self) -> bool:
        """Whether a transform works from stored files, if it is given them as `Deferred`."""
        return any(step.transform._takes_stored for step in self._steps)

    @property
    def is_thread_safe(self) -> bool:
        """Whether `apply` may run on several threads at once."""
        return all(step.transform._is_thread_safe for step in self._steps)

    def apply(self, columns: Column, backend: Backend) -> dict[str, Column]:
        """Returns a batch's columns with the outputs added."""
        assert isinstance(columns, dict)
        result = dict(columns)
        for step in self._steps:
            if backend is NUMPY:
                result |= step.run(result, Ops())
            else:
                ops = GraphOps(step.label)
                with named_ops(type(step.transform).__name__, "transform"):
                    result |= ops.tf.autograph.experimental.do_not_convert(step.run)(result, ops)
        return result


class _Checker:
    """Follows the features down a chain, and carries on past each problem."""

    def __init__(self, features: FeaturesDict) -> None:
        self.made: dict[str, FeatureConnector] = {}
        self._known = paths_of(features)
        self.problems: list[tuple[str, str]] = []
        # Outputs of steps that have a problem. Nothing is known of them but that they will exist.
        self._unknown: set[str] = set()

    def add(self, number: int, transform: Transform) -> _Step | None:
        label = f"{type(transform).__name__} (transform {number})"
        _check_declaration(transform, label)
        known = self._known
        paths = {name: transform.inputs.get(name, name) for name in transform.needs}
        found = {name: known[path] for name, path in paths.items() if path in known}
        earlier = len(self.problems)
        for name, path in paths.items():
            if name in found:
                reasons = list(as_need(transform.needs[name]).mismatches(found[name].feature))
            elif path in self._unknown:
                continue
            else:
                advice = f"; name one with inputs={{{name!r}: ...}}" if path == name else ""
                reasons = [no_such_feature(path, known, len(self.problems)) + advice]
            self.problems += [(path, f"input {name!r} of {label}: {why}") for why in reasons]
        fits = len(self.problems) == earlier and len(found) == len(paths)
        targets = self._targets(transform, label)
        if fits:
            given = {name: feature for name, (_, feature) in found.items()}
            try:
                bound = transform.bind(given)
                made = {target: _made(bound.makes[n], given) for n, target in targets.items()}
                known |= paths_of(FeaturesDict(made))
                self.made |= made
            except (SchemaError, UsageError) as error:
                self.problems.append((", ".join(paths.values()), f"{label}: {error}"))
            else:
                sources = {name: keys for name, (keys, _) in found.items()}
                return _Step(label, bound, sources, {n: (t, made[t]) for n, t in targets.items()})
        self._unknown.update(targets.values())
        return None

    def _targets(self, transform: Transform, label: str) -> dict[str, str]:
        targets, taken = {}, set[str]()
        for name in transform.makes:
            target = transform.outputs.get(name, name)
            if target in taken or target in self._known or target in self._unknown:
                advice = f"choose another with outputs={{{name!r}: ...}}"
                self.problems.append(
                    (target, f"output {name!r} of {label}: the name is taken; {advice}")
                )
            else:
                targets[name] = target
                taken.add(target)
        return targets


def _check_declaration(transform: Any, label: str) -> None:
    if not isinstance(transform, Transform):
        raise UsageError(f"expected an instance of a Transform, found {transform!r:.200}")
    for declaration, option in (("needs", "inputs"), ("makes", "outputs")):
        declared = getattr(transform, declaration, None)
        if not isinstance(declared, Mapping) or not declared:
            raise UsageError(f"{label} must set {declaration} to a dict with at least one name")
        for name in getattr(transform, option):
            if name not in declared:
                raise UsageError(
                    f"{label}: the keys of {option}= are the transform's own names, "
                    f"{list(declared)}; found {name!r}{did_you_mean(name, declared)}"
                )


def _made(declared: Any, given: Mapping[str, FeatureConnector]) -> FeatureConnector:
    is_function = callable(declared) and not isinstance(declared, type)
    return as_connector(declared(given) if is_function else declared)
