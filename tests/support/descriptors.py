"""Random descriptors over the nodes `u` and `v`, both of dimension 1."""

from hypothesis import strategies as st


def _around(inner):
    return st.one_of(
        st.builds("Offset({}, {})".format, inner, st.integers(-4, 4)),
        st.builds("Round({}, {})".format, inner, st.integers(1, 4)),
        st.builds("Scale({}, {})".format, st.sampled_from([-1, 2]), inner),
        st.builds("IfDefined({})".format, inner),
        st.builds("Failover({}, {})".format, inner, inner),
        st.builds("Failover(Offset({}, 0, 1), {})".format, st.sampled_from("uv"), inner),
        st.builds("Sum({}, {})".format, inner, inner),
        st.lists(inner, min_size=1, max_size=3).map(", ".join).map("Switch({})".format),
    )


_leaves = st.sampled_from(["u", "v", "Offset(u, -1)", "Offset(v, 2)", "Const(3, 1)"])
_parts = st.lists(st.recursive(_leaves, _around, max_leaves=6), min_size=1, max_size=3)
expressions = _parts.map(", ".join).map("Append({})".format)
