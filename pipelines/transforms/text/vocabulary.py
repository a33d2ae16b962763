"""A mapping from words to indices, and its `word,index` file."""

from __future__ import annotations

import csv
import functools
import io
import itertools
import math
import numbers
import os
import re
import warnings
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Set
from typing import Any, TypeGuard

import numpy as np

from ....features import FeatureConnector
from ....features.columns.backends import TENSORFLOW, import_tensorflow
from ....records.arguments import as_list, can_iterate, require_kind
from ....records.errors import DatasetError, DataWarning, NotFoundError, UsageError
from ....records.io.location import Location
from ....records.io.range_reader import explaining

Word = str | bytes
_MAX_INDEX = 2**63 - 2

_INDEX = re.compile(r"\s*\+?([0-9]{1,18})(\.0)?\s*")


class Vocabulary(Mapping[str, int]):
    """A fixed, read-only mapping from words to indices.

    Words match exactly: nothing is trimmed, split or case-folded.

    >>> vocabulary = Vocabulary(["<PAD>", "yes", "no"])
    >>> vocabulary["no"], vocabulary.word(1), vocabulary.pad_index
    (2, 'yes', 0)

    Args:
        words: A list of words, which are numbered from 0, or a dict from word to index. A dict
            may leave gaps, and may give several words one index.
        additional_tokens: Words to add after the highest index, unless they are there already.
            One string stands for a comma-separated list.
    """

    def __init__(
        self,
        words: Mapping[str, int] | Iterable[Word],
        *,
        additional_tokens: str | Iterable[Word] = (),
    ) -> None:
        if isinstance(words, str | bytes | Set) or not isinstance(words, Iterable):
            raise UsageError(
                f"expected an ordered list of words or a dict, found {type(words).__name__}; "
                "sort a set, and read a file with Vocabulary.from_csv"
            )
        pairs = words.items() if isinstance(words, Mapping) else zip(words, itertools.count())
        self._indices: dict[str, int] = {}
        for given, index in pairs:
            word = _text(given)
            whole = isinstance(index, int | np.integer) and not isinstance(index, bool)
            if not whole or not 0 <= index <= _MAX_INDEX:
                raise UsageError(f"word {word!r}: expected an index of 0 or more, found {index!r}")
            if self._indices.setdefault(word, int(index)) != index:
                raise UsageError(f"word {word!r} is at both {self._indices[word]} and {index}")
        self._size = max(self._indices.values(), default=-1) + 1
        for word in _tokens("additional_tokens", additional_tokens):
            if word not in self._indices:
                self._indices[word] = self._size
                self._size += 1
        if not self._indices:
            raise UsageError("a vocabulary needs at least one word, found none")
        self._words: dict[int, str] = {}
        for word, index in self._indices.items():
            self._words.setdefault(index, word)

    @classmethod
    def from_data(
        cls,
        data: Iterable[Any],
        feature: str | None = None,
        *,
        min_count: int = 1,
        max_size: int | None = None,
        special_tokens: str | Iterable[Word] = (),
    ) -> Vocabulary:
        """Counts words, and numbers them from the commonest down, with ties in sorted order.

        >>> list(Vocabulary.from_data([["b", "c"], ["a", "c"]], special_tokens=["<UNK>"]))
        ['<UNK>', 'c', 'a', 'b']

        Args:
            data: Strings or nested lists of strings; or, with `feature`, a dataset or any other
                iterable of examples. Missing values are skipped.
            feature: The path of the text in each example.
            min_count: How often a word must occur.
            max_size: The most words to keep, special tokens included.
            special_tokens: Words that take the first indices, whether or not they occur.
        """
        if isinstance(data, str | bytes):
            raise UsageError("expected a list of words, found one string; split it first")
        if not can_iterate(data):
            raise UsageError(f"data must be a dataset or a list, not {data!r:.80}")
        require_kind("feature", feature, str | None, "the path of a feature")
        if not isinstance(min_count, numbers.Real) or math.isnan(min_count):
            raise UsageError(f"min_count must be a number, not {min_count!r}")
        require_kind("max_size", max_size, numbers.Integral | None, "a whole number")
        specials = dict.fromkeys(_tokens("special_tokens", special_tokens))
        if max_size is not None and max_size < max(1, len(specials)):
            raise UsageError(f"max_size must be at least {max(1, len(specials))}, found {max_size}")
        if feature and _is_dataset(data):
            data = data.select([feature])
        counts = Counter(word for item in data for word in _words_in(item, feature or ""))
        kept = [w for w, count in counts.items() if count >= min_count and w not in specials]
        kept.sort(key=lambda word: (-counts[word], word))
        return cls([*specials, *kept][:max_size])

    @classmethod
    def from_csv(
        cls,
        path: str | os.PathLike[str],
        *,
        additional_tokens: str | Iterable[Word] = (),
        encoding: str = "utf-8",
    ) -> Vocabulary:
        """Reads a `word,index` file, as `save` and PyTorchPipe write it, from a path or URL."""
        require_kind("encoding", encoding, str, "the name of an encoding")
        return cls(_read_pairs(path, encoding), additional_tokens=additional_tokens)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the vocabulary to a path or URL as UTF-8 CSV, with the header `word,index`."""
        text = io.StringIO()
        csv.writer(text).writerows([("word", "index"), *self.items()])
        try:
            with Location(path).open("wb") as file:
                file.write(text.getvalue().encode())
        except FileNotFoundError:
            raise NotFoundError(f"{path}: the folder does not exist") from None
        except OSError as error:
            raise DatasetError(f"{path} cannot be written: {error}") from error

    @property
    def size(self) -> int:
        """The highest index plus one: the rows that an embedding table needs."""
        return self._size

    @property
    def pad_index(self) -> int | None:
        """The index of `<PAD>`, if it is a word."""
        return self._indices.get("<PAD>")

    def word(self, index: int) -> str:
        """Returns the word at an index: the first, where several share it."""
        if not isinstance(index, Hashable) or index not in self._words:
            raise UsageError(f"the vocabulary has no word at index {index!r}")
        return self._words[index]

    @functools.cached_property
    def _table(self) -> dict[Word, int]:
        """Each word's index, under both forms in which NumPy readers return strings."""
        table: dict[Word, int] = {word.encode(): index for word, index in self._indices.items()}
        return table | self._indices

    @functools.cached_property
    def _tf_table(self) -> Any:
        """The same in TensorFlow. It is not anonymous, since those graphs cannot be serialized."""
        tf = import_tensorflow()
        with tf.init_scope():
            words, indices = list(self._indices), list(self._indices.values())
            pairs = tf.lookup.KeyValueTensorInitializer(words, indices, tf.string, tf.int64)
            return tf.lookup.StaticHashTable(pairs, default_value=-1)

    @functools.cached_property
    def _by_hash(self) -> tuple[Any, Any, Any]:
        """The words' hashes in rising order, and the words and indices in that order."""
        tf = import_tensorflow()
        words = np.array(list(self._indices), object)
        with tf.init_scope():
            hashes = _hashes(words).numpy()
        order = np.argsort(hashes)
        if (twins := np.flatnonzero(np.diff(hashes[order]) == 0)).size:
            first, second = words[order[twins[0] : twins[0] + 2]]
            raise UsageError(f"a graph cannot tell the words {first!r} and {second!r} apart")
        return hashes[order], words[order], np.array(list(self._indices.values()), np.int64)[order]

    def _lookup_without_table(self, strings: Any) -> Any:
        """Each string's index or -1, from constants. A SavedModel's owner must track a table."""
        tf = import_tensorflow()
        hashes, words, indices = self._by_hash
        at = tf.minimum(TENSORFLOW.search(hashes, _hashes(strings)), len(hashes) - 1)
        return tf.where(tf.gather(words, at) == strings, tf.gather(indices, at), np.int64(-1))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._indices,)

    def __getitem__(self, word: Word) -> int:
        key = word.decode(errors="surrogateescape") if isinstance(word, bytes) else word
        return self._indices[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._indices)

    def __len__(self) -> int:
        return len(self._indices)

    def __repr__(self) -> str:
        return f"<Vocabulary of {len(self):,} words>"


def as_vocabulary(words: Mapping[str, int] | Iterable[Word]) -> Vocabulary:
    """Accepts a dict or a word list wherever a vocabulary is expected."""
    return words if isinstance(words, Vocabulary) else Vocabulary(words)


def _hashes(strings: Any) -> Any:
    tf = import_tensorflow()
    return tf.strings.to_hash_bucket_fast(strings, 2**63 - 1)


def _tokens(name: str, tokens: str | Iterable[Word]) -> list[str]:
    if isinstance(tokens, str):
        return [token.strip() for token in tokens.split(",") if token.strip()]
    return [_text(token) for token in as_list(name, tokens)]


def _text(word: object) -> str:
    if not isinstance(word, str | bytes):
        raise UsageError(f"expected a word as a string, found {word!r:.80}")
    try:
        return (word.encode() if isinstance(word, str) else word).decode()
    except UnicodeError:
        raise UsageError(f"expected a word that is valid UTF-8, found {word!r:.80}") from None


def _is_dataset(data: object) -> TypeGuard[Any]:
    # Other libraries' datasets have `select` too, with another meaning.
    return hasattr(data, "select") and isinstance(getattr(data, "features", None), FeatureConnector)


def _words_in(value: Any, path: str) -> Iterator[str]:
    if isinstance(value, Mapping):
        key = next((key for key in value if f"{path}/".startswith(f"{key}/")), None)
        if key is None:
            raise UsageError(f"expected feature= to lead to text, found the keys {list(value)}")
        yield from _words_in(value[key], path[len(key) + 1 :])
    elif isinstance(value, Iterable) and not isinstance(value, str | bytes):
        for item in value:
            yield from _words_in(item, path)
    elif value is not None:
        if path:
            raise UsageError(f"expected a dict that holds {path!r}, found {value!r:.80}")
        yield _text(value)


def _read_pairs(path: str | os.PathLike[str], encoding: str) -> dict[str, int]:
    """Returns each word's index. Of two rows for one word the last wins, with a warning."""
    try:
        with explaining(location := Location(path)):
            content = location.read_bytes()
        text = content.decode(encoding).removeprefix("\ufeff")
    except FileNotFoundError:
        raise NotFoundError(f"{path}: no such vocabulary file") from None
    except (UnicodeError, LookupError) as error:
        raise UsageError(f"{path}: not {encoding} text ({error}); pass its encoding=") from None
    indices: dict[str, int] = {}
    repeated = []
    for line, word, index in _pairs(text, path):
        if indices.get(word, index) != index:
            repeated.append(f"line {line} moves {word!r} from index {indices[word]} to {index}")
        indices[word] = index
    if repeated:
        more = f", and {len(repeated) - 1} more rows repeat a word" if repeated[1:] else ""
        warnings.warn(f"{path}: {repeated[0]}{more}", DataWarning, stacklevel=3)
    if not indices:
        raise UsageError(f"{path}: expected rows of word,index, found none")
    return indices


def _header(text: str) -> tuple[str, list[str]] | None:
    """The delimiter and the columns' names, if the first line names both `word` and `index`."""
    line = text.lstrip().partition("\n")[0].partition("\r")[0].lower()
    for delimiter in ",;\t|":
        names = [name.strip('" ') for name in line.rstrip(delimiter).split(delimiter)]
        if names.count("word") == names.count("index") == 1:
            return delimiter, names
    return None


def _pairs(text: str, path: object) -> Iterator[tuple[int, str, int]]:
    header = _header(text)
    delimiter, names = header or (",", ["word", "index"])
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True)
    rows = (row for row in reader if "".join(row).strip())
    try:
        if header:
            next(rows)
        for row in rows:
            cells = dict(zip(names, row, strict=False))
            fits = len(row) >= len(names) and not "".join(row[len(names) :]).strip()
            if not fits or not (index := _INDEX.fullmatch(cells["index"])):
                wanted = delimiter.join(names) if header else "the header word,index, or such a row"
                raise UsageError(
                    f"{path}, line {reader.line_num}: found {row!r:.120}, but expected {wanted}, "
                    "where the index is a whole number of 0 or more"
                )
            yield reader.line_num, cells["word"], int(index[1])
    except csv.Error as error:
        raise UsageError(f"{path}, line {reader.line_num}: not valid CSV: {error}") from None
