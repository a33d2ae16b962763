"""Arrow's many layouts as the few that all its kernels take.

Arrow cannot filter or take views and runs, nor join some dictionaries. It also misreads list
views that it casts, and permuted tensors that it hands to NumPy. So those are rebuilt here.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, overload

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...records.example.value_lists import offsets_of

_LARGE = {
    pa.string().id: pa.large_string(),
    pa.string_view().id: pa.large_string(),
    pa.binary().id: pa.large_binary(),
    pa.binary_view().id: pa.large_binary(),
}
_UNUSUAL = (
    pa.BaseExtensionType,
    pa.DictionaryType,
    pa.RunEndEncodedType,
    pa.MapType,
    pa.ListViewType,
    pa.LargeListViewType,
)
_PACKED_LISTS = (pa.ListType, pa.LargeListType)
_ARROW_STREAMS = (pa.Table, pa.RecordBatch, pa.ChunkedArray)
_VIEWS = (pa.string_view().id, pa.binary_view().id)


if TYPE_CHECKING:

    class ArrowArray:
        """`pa.Array` has no types, so `isinstance` with it would narrow nothing."""

        type: Any
        null_count: int

        def __len__(self) -> int: ...
        @overload
        def __getitem__(self, at: int) -> Any: ...
        @overload
        def __getitem__(self, at: slice) -> ArrowArray: ...
        def __getitem__(self, at: int | slice) -> Any: ...
        def drop_null(self) -> ArrowArray: ...
        def flatten(self) -> Any: ...
        def is_valid(self) -> Any: ...

else:
    ArrowArray = pa.Array


def as_arrow(data: Any) -> Any:
    """A table or column that another library keeps in Arrow, as Arrow's own. Others as they are."""
    if hasattr(getattr(data, "dtype", None), "pyarrow_dtype"):
        return pa.array(data)
    # Through Arrow, a pandas column that Arrow does not hold would lose every NaN.
    is_other = not hasattr(data, "iloc") and not isinstance(data, _ARROW_STREAMS)
    # A dataset stands for its examples, as it reads them.
    if is_other and hasattr(data, "__arrow_c_stream__") and not hasattr(data, "__getitems__"):
        return pa.table(data) if hasattr(data, "columns") else pa.chunked_array(data)
    return data


def plain_array(array: Any) -> Any:
    """The same values as one array, of nothing but lists, structs and scalars at any depth."""
    if isinstance(array, pa.ChunkedArray):
        if array.num_chunks > 1:
            return pa.concat_arrays([_rebuilt(chunk) for chunk in array.chunks])
        array = array.chunk(0) if array.num_chunks else pa.nulls(0, array.type)
    return array if _is_plain(array.type) else _rebuilt(array)


def _is_plain(kind: Any) -> bool:
    if isinstance(kind, _UNUSUAL) or kind.id in _VIEWS:
        return False
    return all(_is_plain(kind.field(at).type) for at in range(kind.num_fields))


def unwrapped(array: Any) -> Any:
    """The same values with no extension, dictionary, run, map or string view at the top."""
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType):
        return unwrapped(array.storage)
    if isinstance(kind, pa.DictionaryType):
        return _rebuilt(array.dictionary).take(array.indices)
    if isinstance(kind, pa.RunEndEncodedType):
        rows = np.arange(len(array)) + array.offset
        return _rebuilt(array.values).take(np.searchsorted(array.run_ends, rows, side="right"))
    if isinstance(kind, pa.MapType):
        fields = [kind.key_field.with_name("key"), kind.item_field.with_name("value")]
        return array.view(pa.list_(pa.struct(fields)))
    return array.cast(_LARGE[kind.id]) if kind.id in _VIEWS else array


def _rebuilt(array: Any) -> Any:
    """The plain array, with 64-bit offsets, since joined or repeated values may pass 2 GiB."""
    if isinstance(array.type, pa.FixedShapeTensorType):
        return _of_tensors(_rebuilt(array.storage), array.type)
    array = unwrapped(array)
    kind = array.type
    if isinstance(kind, pa.StructType) and kind.num_fields:
        children = [_rebuilt(array.field(at)) for at in range(kind.num_fields)]
        return pa.StructArray.from_arrays(children, [f.name for f in kind], mask=null_mask(array))
    if isinstance(kind, pa.FixedSizeListType) and kind.list_size:
        items = _rebuilt(_all_items(array))
        return pa.FixedSizeListArray.from_arrays(items, kind.list_size, mask=null_mask(array))
    if is_list(kind):
        items = _rebuilt(array.flatten())
        return pa.LargeListArray.from_arrays(list_offsets(array), items, mask=null_mask(array))
    return array.cast(_LARGE[kind.id]) if kind.id in _LARGE else array


def _of_tensors(flat: Any, kind: Any) -> Any:
    """Nested lists of fixed size, from one flat list for each tensor."""
    shape, size = kind.shape, math.prod(kind.shape)
    if not size:
        return flat
    items = _all_items(flat)
    if kind.permutation and kind.permutation != sorted(kind.permutation):
        order = np.arange(size).reshape(shape).transpose(kind.permutation)
        items = items.take(np.add.outer(np.arange(len(flat)) * size, order).ravel())
        shape = order.shape
    for length in reversed(shape[1:]):
        items = pa.FixedSizeListArray.from_arrays(items, length)
    return pa.FixedSizeListArray.from_arrays(items, math.prod(shape[:1]), mask=null_mask(flat))


def _all_items(lists: Any) -> Any:
    """The items of lists of one size, with those under a null list."""
    size = lists.type.list_size
    return lists.values.slice(lists.offset * size, len(lists) * size)


def null_mask(array: Any) -> Any:
    """The `mask` that gives a new array the nulls of this one."""
    return array.is_null() if array.null_count else None


def is_list(kind: Any) -> bool:
    """Whether a type is any of Arrow's lists."""
    return hasattr(kind, "value_field")


def list_offsets(lists: Any) -> NDArray[np.int64]:
    """Where each list starts in `lists.flatten()`. A null list is empty."""
    if not lists.null_count and isinstance(lists.type, pa.FixedSizeListType):
        return np.arange(len(lists) + 1, dtype=np.int64) * int(lists.type.list_size)
    if not lists.null_count and len(lists) and isinstance(lists.type, _PACKED_LISTS):
        offsets: NDArray[np.int64] = lists.offsets.to_numpy().astype(np.int64)
        offsets -= offsets[0]
        return offsets
    lengths = lists.value_lengths()
    return offsets_of((lengths.fill_null(0) if lists.null_count else lengths).to_numpy())


def list_items(lists: Any) -> Any:
    """The items of lists that have no nulls, as `flatten` gives them, but without its kernel."""
    if not len(lists) or not isinstance(lists.type, _PACKED_LISTS):
        return lists.flatten()
    offsets = lists.offsets
    return lists.values[offsets[0].as_py() : offsets[-1].as_py()]


def dense_numbers(array: Any) -> NDArray[Any] | None:
    """Numbers, under any lists of fixed size, as one NumPy array. None for others, or a null."""
    shape = [len(array)]
    while isinstance(array.type, pa.FixedSizeListType) and not array.null_count:
        shape.append(array.type.list_size)
        array = _all_items(array)
    kind = array.type
    is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)
    if array.null_count or not is_number:
        return None
    numbers: NDArray[Any] = array.to_numpy(zero_copy_only=False)
    return numbers.reshape(shape)
