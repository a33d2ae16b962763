"""Transforms as a step."""

from __future__ import annotations

from ...features import FeaturesDict
from ...features.columns.backends import NUMPY, Backend
from ...features.columns.types import Column
from ...records.buffers import Positions
from ...records.record_batch import Records
from ..decoded_size import Growth, grows_when_decoded, when_made
from ..feature_paths import overlaps
from ..transforms.chain import Chain
from .select import pruned
from .step import Paths, Step


class Transforms(Step):
    """Adds the outputs of a chain of transforms."""

    runs_in_graph = keeps_records = True
    is_validated = False

    def __init__(self, before: FeaturesDict, chain: Chain) -> None:
        self._before, self.chain = before, chain
        self.features = self.chain.features
        self.inputs, self.is_thread_safe = tuple(self.chain.inputs), self.chain.is_thread_safe
        self.takes_stored = self.chain.takes_stored
        self.decodes = grows_when_decoded(pruned(before, set(chain.inputs)))
        made = {name: f for name, f in self.chain.features.items() if name not in before}
        self._made = tuple(made)
        self._growth = sum((when_made(f.shape, f.dtype) for f in made.values()), Growth())

    def apply(self, column: Column, records: Records) -> Column:
        return self.chain.apply(column, NUMPY)

    def apply_tf(self, column: Column, backend: Backend) -> Column:
        return self.chain.apply(column, backend)

    def narrowed(self, wanted: Paths) -> tuple[Step | None, Paths]:
        if not (outputs := [name for name in self._made if overlaps(name, wanted)]):
            return None, wanted
        chain = self.chain.leading_to(outputs)
        return Transforms(self._before, chain), wanted.union(chain.inputs)

    def weights(self, records: Records) -> Positions:
        return self._growth.of(records.lengths)
