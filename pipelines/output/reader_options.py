"""From the options of `Dataset.batches` and `Dataset.as_tf` to a format and a plan."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...records.arguments import as_count
from ...records.errors import UsageError
from ...records.metadata.dataset_info import DatasetInfo
from ..order.budget import BudgetPlan
from ..order.options import OrderOptions, check_options
from ..order.read_plan import Plan
from ..order.saved_state import check_state, resumed
from ..reading import Reading
from ..steps.select import Selection, selected_as
from .batch_shape import BatchShape, ShapeOptions

_OTHER_OPTIONS = "select", "pad", "as_supervised", "state", "threads", *ShapeOptions.__annotations__


class BatchOptions(OrderOptions, ShapeOptions):
    """The further options of `Dataset.batches` and `Dataset.as_tf`."""


def order_and_shape(options: BatchOptions) -> tuple[OrderOptions, ShapeOptions]:
    """The two kinds of option apart. Unknown ones stay with the first, whose check refuses them."""
    order: Any = dict(options)
    shape: Any = {name: order.pop(name) for name in ShapeOptions.__annotations__ if name in order}
    return order, shape


def supervised_paths(option: Any, info: DatasetInfo | None) -> tuple[Any, ...] | None:
    """The paths that `as_supervised` stands for, if any."""
    if option is False:
        return None
    if option is True:
        if not (info and info.supervised_keys):
            raise UsageError(
                "this dataset has no supervised keys; name them: as_supervised=(input, label)"
            )
        return tuple(info.supervised_keys)
    if not (isinstance(option, tuple | list) and len(option) in (2, 3)):
        raise UsageError(f"as_supervised must be True or (input, label), not {option!r}")
    return tuple(option)


def plan_of(
    reading: Reading,
    info: DatasetInfo | None,
    batch_size: int,
    order: OrderOptions,
    state: Mapping[str, int] | None,
    select: Selection | None,
    shape: BatchShape,
) -> Plan:
    """The plan that begins at `state`. A budget counts lengths as `shape` pads them."""
    source, view = reading
    check_options(order, _OTHER_OPTIONS, is_random=view.is_random)
    batch_size, order, state = unwrapped((batch_size, order, state))
    options = order if state is None else resumed(order, state)
    if order.get("budget") is None:
        plan = Plan(source, batch_size, options, view)
    else:
        paths = selected_as(select, str(order["bucket_by"]))
        pad = [sizes for path in paths for sizes in shape.sizes_under(path)]
        plan = BudgetPlan(source, batch_size, options, view, pad)
    if state is not None:
        check_state(plan, info, state)
        plan.go_on_from(state)
    return plan


def as_threads(threads: Any) -> int | None:
    """The option `threads`, checked."""
    return None if threads is None else as_count("threads", unwrapped(threads), 1)


def unwrapped(option: Any) -> Any:
    """An option with plain numbers for arrays and tensors of one, as checkpoints restore them."""
    if isinstance(option, Mapping):
        return {name: unwrapped(value) for name, value in option.items()}
    if type(option) in (tuple, list):
        return type(option)(map(unwrapped, option))
    return np.asarray(option).item() if getattr(option, "shape", None) == () else option
