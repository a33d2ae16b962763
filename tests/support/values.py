"""What any reader gives, as Python values that `==` compares."""

import recordloom as rl


def plain(value):
    """Dicts and nested lists, with strings as bytes, which is all that TensorFlow has."""
    return _converted(value, lambda leaf: leaf.encode() if isinstance(leaf, str) else leaf)


def plain_text(value):
    """The same, with strings as text."""
    return _converted(
        value, lambda leaf: leaf.decode(errors="replace") if isinstance(leaf, bytes) else leaf
    )


def _converted(value, convert):
    if isinstance(value, dict):
        return {key: _converted(item, convert) for key, item in value.items()}
    if isinstance(value, list | rl.Dataset):
        return [_converted(item, convert) for item in value]
    if isinstance(value, tuple):
        return tuple(_converted(item, convert) for item in value)
    for method in ("to_list", "numpy", "tolist"):
        if hasattr(value, method):
            return _converted(getattr(value, method)(), convert)
    return convert(value)
