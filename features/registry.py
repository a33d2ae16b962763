"""Connectors as JSON. A stored name is looked up here, and never imported."""

from __future__ import annotations

import enum
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from ..records.errors import Error, SchemaError
from .connector_options import Declaration, Documentation
from .elements import axes_from_config, axes_to_config, element_from_config, element_to_config
from .inputs.check_level import warn_once
from .schema.dtypes import dtype_name

if TYPE_CHECKING:
    from .connector import FeatureConnector

ConnectorClass = TypeVar("ConnectorClass", bound="type[FeatureConnector]")

_classes: dict[str, type[FeatureConnector]] = {}


def is_built_in(connector: type) -> bool:
    """Whether the class is one of recordloom's own."""
    return connector.__module__.startswith(f"{__package__}.")


def register(connector: ConnectorClass) -> ConnectorClass:
    """Lets datasets store a connector class under its name. Use it as a decorator."""
    if not (isinstance(connector, type) and issubclass(connector, Declaration)):
        raise SchemaError(f"only a subclass of FeatureConnector can be registered: {connector!r}")
    earlier = _classes.get(connector.__name__, connector)
    # Running a notebook cell again defines the same class anew.
    if earlier.__module__ != connector.__module__:
        raise SchemaError(
            f"a connector called {connector.__name__} is already registered by {earlier.__module__}"
        )
    _classes[connector.__name__] = connector
    return connector


def to_config(connector: Declaration) -> dict[str, Any]:
    """A connector as JSON."""
    name = type(connector).__name__
    if getattr(_classes.get(name), "__module__", None) != type(connector).__module__:
        raise SchemaError(f"{name} cannot be saved: decorate it with @recordloom.features.register")
    options = {key: _saved(key, value) for key, value in connector.options().items()}
    config = {"connector": name, "options": options}
    if not is_built_in(type(connector)):
        config["stored_as"] = to_config(connector._stand_in())
    return config


def from_config(config: Mapping[str, Any]) -> FeatureConnector:
    """The connector that `to_config` saved."""
    try:
        return _from_config(config)
    except Error:
        raise
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
        raise SchemaError(
            f"the stored features are malformed, or from a newer recordloom: {error!r}"
        ) from error


def _from_config(config: Mapping[str, Any]) -> FeatureConnector:
    name = config["connector"]
    if name in _classes:
        options = config["options"].items()
        return _classes[name](**{key: _loaded(key, value) for key, value in options})
    if "stored_as" not in config:
        raise SchemaError(f"the connector {name!r} is unknown; a newer recordloom may have it")
    warn_once(
        f"the connector {name!r} is not registered, so its values are read as they are stored; "
        "import the module that defines it to decode them"
    )
    return _from_config(config["stored_as"])


def _saved(name: str, value: Any) -> Any:
    if name == "element":
        return element_to_config(value)
    if name == "axes":
        return axes_to_config(value)
    if isinstance(value, Declaration):
        return to_config(value)
    if isinstance(value, Documentation):
        return {"documentation": [value.desc, value.value_range]}
    if isinstance(value, Mapping):
        # Pairs keep their order whatever a JSON writer does with keys.
        return {"pairs": [[key, _saved("", item)] for key, item in value.items()]}
    if isinstance(value, np.dtype):
        return dtype_name(value)
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, np.ndarray | np.generic):
        return _saved("", value.tolist())
    if isinstance(value, list | tuple):
        items = [_saved("", item) for item in value]
        return items if isinstance(value, tuple) else {"list": items}
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": repr(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    raise SchemaError(f"the option value {value!r} cannot be saved as JSON")


def _loaded(name: str, value: Any) -> Any:
    if name == "element":
        return element_from_config(value)
    if name == "axes":
        return axes_from_config(value)
    if isinstance(value, list):
        return tuple(_loaded("", item) for item in value)
    if not isinstance(value, Mapping):
        return value
    if "documentation" in value:
        return Documentation(*value["documentation"])
    if "pairs" in value:
        return {key: _loaded("", item) for key, item in value["pairs"]}
    if "list" in value:
        return [_loaded("", item) for item in value["list"]]
    return float(value["float"]) if "float" in value else _from_config(value)
