"""One text in several languages."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Unpack

from ...records.errors import ExampleError, SchemaError
from ..columns.error_paths import under_key
from ..connector_options import CommonOptions
from ..inputs.values import as_sequence, describe
from ..registry import register
from .features_dict import FeaturesDict
from .sequence import Sequence
from .text import Text, refuse_text_encoder


def _as_languages(languages: Iterable[str]) -> list[str]:
    is_list = isinstance(languages, Iterable) and not isinstance(languages, str | bytes)
    codes = list(languages) if is_list else []
    if not is_list or not all(isinstance(code, str) for code in codes):
        raise SchemaError(f"languages must be a list of codes, found {describe(languages)}")
    return sorted(set(codes))


@register
class Translation(FeaturesDict):
    """A text in each of a fixed set of languages, such as `{"de": "Katze", "en": "cat"}`.

    Args:
        languages: The language codes.
        encoder: Must be None. TFDS has deprecated it.
        encoder_config: Must be None, likewise.
    """

    def __init__(
        self,
        languages: Iterable[str],
        encoder: None = None,
        encoder_config: None = None,
        **common: Unpack[CommonOptions],
    ) -> None:
        refuse_text_encoder(encoder, encoder_config)
        self.encoder = self.encoder_config = None
        self.languages = _as_languages(languages)
        super().__init__({code: Text() for code in self.languages}, **common)


@register
class TranslationVariableLanguages(Sequence):
    """Any number of texts in any of several languages.

    Takes `{"en": "cat", "fr": ["chat", "chatte"]}`, and is read as the parallel lists `language`
    and `translation`, sorted by both. It also takes that form.

    Args:
        languages: The codes that may occur, or None for any.
    """

    def __init__(
        self, languages: Iterable[str] | None = None, **common: Unpack[CommonOptions]
    ) -> None:
        self.languages = _as_languages(() if languages is None else languages) or None
        super().__init__({"language": Text(), "translation": Text()}, **common)

    @property
    def num_languages(self) -> int | None:
        """The number of codes that may occur, if they were declared."""
        return None if self.languages is None else len(self.languages)

    def encode_example(self, value: Any) -> Any:
        if not isinstance(value, Mapping):
            raise ExampleError(f"expected a dict of language to text, found {describe(value)}")
        texts = {}
        for code, text in value.items():
            with under_key(code):
                texts[code] = [text] if isinstance(text, str | bytes) else list(as_sequence(text))
        if texts.keys() == {"language", "translation"}:
            pairs = list(zip(texts["language"], texts["translation"], strict=True))
        else:
            pairs = [(code, text) for code, items in texts.items() for text in items]
        pairs = [(code.decode() if isinstance(code, bytes) else code, text) for code, text in pairs]
        for code, text in pairs:
            if not isinstance(code, str):
                raise ExampleError(f"expected a language code, found {describe(code)}")
            if self.languages is not None and code not in self.languages:
                raise ExampleError(f"the language {code!r} is not one of {self.languages}")
            if not isinstance(text, str | bytes):
                raise ExampleError(f"expected text, found {describe(text)}", path=(code,))
        pairs.sort(key=lambda pair: [p.encode() if isinstance(p, str) else p for p in pair])
        return [{"language": code, "translation": text} for code, text in pairs]
