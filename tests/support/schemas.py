"""Hypothesis strategies for schemas, and for values in every form that they take."""

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

from recordloom import features as F
from recordloom.features.schema.dtypes import as_dtype

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = ["float16", "bfloat16", "float32", "float64"]
NUMBERS = ["bool", *INTEGERS, *FLOATS, "complex64", "complex128"]

_optional = st.sampled_from([False, False, True])
_sizes = st.sampled_from([None, None, 1, 2, 3])


@st.composite
def tensors(draw):
    dtype = draw(st.sampled_from([*NUMBERS, "string", "string"]))
    shape = tuple(draw(st.lists(_sizes, max_size=3)))
    encoding = draw(st.sampled_from([None, None, "bytes", "zlib"]))
    if dtype == "string":
        encoding, shape = None, shape if shape.count(None) < 2 else (None,)
    return F.Tensor(shape=shape, dtype=dtype, encoding=encoding, optional=draw(_optional))


leaves = st.one_of(
    tensors(),
    tensors(),
    st.builds(F.Scalar, st.sampled_from([*NUMBERS, "string"]), optional=_optional),
    st.builds(F.Text, optional=_optional),
    st.builds(F.ClassLabel, names=st.just(["a", "b", "c"]), optional=_optional),
    st.builds(F.BBoxFeature, optional=_optional),
    st.builds(F.Translation, st.just(["de", "en"]), optional=_optional),
)


_channels = st.sampled_from([1, 3, 4])
media_leaves = st.one_of(
    st.builds(
        F.Image,
        shape=st.tuples(_sizes, _sizes, _channels),
        dtype=st.sampled_from(["uint8", "uint16"]),
        optional=_optional,
    ),
    st.builds(F.LabeledImage, labels=st.just(256), optional=_optional),
    st.builds(F.Video, st.tuples(_sizes, _sizes, _sizes, _channels), optional=_optional),
    st.builds(
        F.Audio,
        shape=st.sampled_from([(None,), (None, 2), (3,)]),
        dtype=st.just("int16"),
        sample_rate=st.just(8000),
        lazy_decode=st.booleans(),
        optional=_optional,
    ),
)


def _dicts(children):
    return st.dictionaries(
        st.sampled_from(["a", "b", "c", "x/y"]), children, min_size=1, max_size=3
    )


def _connectors(depth, leaves):
    if not depth:
        return leaves
    inner = _connectors(depth - 1, leaves)
    return st.one_of(
        leaves,
        st.builds(F.Sequence, inner, _sizes, optional=_optional),
        st.builds(F.Sequence, _dicts(inner), _sizes, optional=_optional),
        st.builds(F.Dataset, _dicts(inner), optional=_optional),
        st.builds(F.FeaturesDict, _dicts(inner), optional=_optional),
    )


schemas = st.builds(F.FeaturesDict, _dicts(_connectors(3, leaves)))
media_schemas = st.builds(F.FeaturesDict, _dicts(_connectors(2, media_leaves)))


def _array(draw, connector):
    sizes = st.integers(1 if connector.is_media else 0, 3)
    shape = tuple(draw(sizes) if n is None else n for n in connector.shape)
    if connector.dtype.kind == "O":
        strings = st.lists(st.binary(max_size=3), min_size=(n := int(np.prod(shape))), max_size=n)
        return np.array(draw(strings), object).reshape(shape)
    if connector.dtype.name == "bfloat16":
        return draw(npst.arrays("int8", shape)).astype(as_dtype("bfloat16"))
    subnormal = {"allow_subnormal": False} if connector.dtype.kind in "fc" else {}
    return draw(npst.arrays(connector.dtype, shape, elements=subnormal))


def _in_some_form(draw, array):
    form = draw(st.sampled_from(["array", "list", "fortran", "swapped", "strided"]))
    if not array.ndim and form != "array":
        return array.item() if form == "list" else array[()]
    if form == "list" and array.size:
        return array.tolist()
    if form == "fortran":
        return np.asfortranarray(array)
    if form == "swapped" and array.dtype.kind in "iufc":
        return array.astype(array.dtype.newbyteorder())
    return np.repeat(array, 2, axis=0)[::2] if form == "strided" else array


def case(draw, connector):
    """A value to write, and the value that must come back, with sequences as lists of items."""
    if connector.optional and draw(st.integers(0, 2)) == 0:
        return None, None
    if isinstance(connector, F.FeaturesDict):
        pairs = {name: case(draw, child) for name, child in connector.items()}
        given = {n: g for n, (g, _) in pairs.items() if g is not None or draw(st.booleans())}
        return given, {name: expected for name, (_, expected) in pairs.items()}
    if isinstance(connector, F.Sequence) and not connector.is_media:
        length = connector.length or draw(st.integers(0, 3))
        pairs = [case(draw, connector.feature) for _ in range(length)]
        given, expected = [g for g, _ in pairs], [e for _, e in pairs]
        is_table = isinstance(connector.feature, F.FeaturesDict) and not connector.feature.optional
        if is_table and draw(st.booleans()):
            given = {name: [item.get(name) for item in given] for name in connector.feature}
        return given, expected
    if isinstance(connector, F.Text):
        return (draw(st.text(max_size=3)),) * 2
    if isinstance(connector, F.ClassLabel):
        index = draw(st.integers(0, 2))
        return draw(st.sampled_from([index, connector.names[index]])), index
    if isinstance(connector, F.BBoxFeature):
        box = [n / 8 for n in sorted(draw(st.lists(st.integers(0, 8), min_size=4, max_size=4)))]
        return draw(st.sampled_from([box, F.BBox(*box), np.array(box)])), box
    array = _array(draw, connector)
    return _in_some_form(draw, array), array


@st.composite
def schemas_with_cases(draw, media=False):
    schema = draw(media_schemas if media else schemas)
    return schema, [case(draw, schema) for _ in range(draw(st.integers(1, 4)))]
