"""The errors and warnings that recordloom raises on purpose."""

from __future__ import annotations


class Error(Exception):
    """The root of every error that recordloom raises on purpose."""


class UsageError(Error, ValueError):
    """An argument has a value that cannot work."""


class SchemaError(Error, ValueError):
    """A declaration of features cannot work, or differs from the one it must match."""


class DatasetError(Error):
    """A dataset's directory or metadata cannot be used."""


class NotFoundError(DatasetError, FileNotFoundError):
    """Nothing is at the given path."""


class ExistsError(DatasetError, FileExistsError):
    """A write would replace something that it was not told to replace."""


class SourceError(Error, ValueError):
    """What is to be imported is malformed, or can be read in more than one way."""


class BuildError(Error):
    """A build failed for a reason other than a bad example."""


class MissingExtraError(Error, ImportError):
    """An optional package is needed and is not installed."""


class DataWarning(UserWarning):
    """Something about the data or the result that the user should know."""


class ValueAtError(Error, ValueError):
    """An error about one value of a column, which learns its place as it travels outward.

    Attributes:
        reason: What was expected and what was found.
        index: The value's row in the column at hand. Each level of nesting rewrites it.
        path: The keys and sequence positions that lead from that row to the value.
    """

    def __init__(self, reason: str, index: int = 0, path: tuple[str | int, ...] = ()) -> None:
        super().__init__(reason)
        self.reason = reason
        self.index = index
        self.path = path

    @property
    def feature(self) -> str:
        """The path as text, such as `objects[2]/box`."""
        steps = (f"[{step}]" if isinstance(step, int) else f"/{step}" for step in self.path)
        return "".join(steps).removeprefix("/")

    def _place(self) -> list[str]:
        return []

    def __str__(self) -> str:
        place = self._place() + ([f"feature {self.feature!r}"] if self.path else [])
        return f"{', '.join(place)}: {self.reason}" if place else self.reason


class ExampleError(ValueAtError):
    """An example does not fit the declared features.

    Attributes:
        split: The split being written, if known.
        key: The example's key, or its position where examples have no keys, if known.
    """

    split: str | None = None
    key: object = None

    def _place(self) -> list[str]:
        split = [] if self.split is None else [f"split {self.split!r}"]
        return split + ([] if self.key is None else [f"example {self.key!r}"])


class RecordError(ValueAtError):
    """A stored record cannot be read.

    Attributes:
        file: The file that holds the record, if known.
        record: The record's number in that file, from 0, if known.
        offset: The record's first byte in that file, after decompression, if known.
    """

    file: str | None = None
    record: int | None = None
    offset: int | None = None

    def _place(self) -> list[str]:
        parts = (("", self.file), ("record ", self.record), ("offset ", self.offset))
        return [f"{label}{value}" for label, value in parts if value is not None]


class DamageError(RecordError):
    """A file's bytes are cut short or fail a checksum."""


class MismatchError(RecordError):
    """A record is intact, but does not fit the features it is read with."""


class LimitError(RecordError):
    """A record or file is past one of the stated `Limits`."""
