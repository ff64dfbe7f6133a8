"""The labeled example that every dataset reader produces."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from lugha_core.text.unspaced import estimate_word_counts

if TYPE_CHECKING:
    import polars as pl

type Layers = Mapping[str, tuple[str, ...]]


@dataclass(frozen=True)
class Example:
    """A text with its labels, or a sentence with a label for each word."""

    text: str
    labels: tuple[str, ...]
    words: tuple[str, ...] | None = None
    source_location: str = field(default="", compare=False)
    """The file and line, for error messages."""
    split: str | None = field(default=None, compare=False)
    """Set if the file assigns examples to splits."""
    layers: Layers = field(default_factory=dict, compare=False)
    """Annotation layers besides the scored `labels`, by name, with one value for each word."""
    pair: tuple[str, str] | None = None
    """The texts of a sentence pair. `text` then holds both, on separate lines."""

    @classmethod
    def from_pair(cls, first: str, second: str, labels: Iterable[str], source_location: str = "") -> Example:
        return cls(f"{first}\n{second}", tuple(labels), source_location=source_location, pair=(first, second))

    @classmethod
    def from_words(
        cls, words: Iterable[str], tags: Iterable[str], source_location: str = "", layers: Layers | None = None
    ) -> Example:
        words = tuple(words)
        return cls(" ".join(words), tuple(tags), words, source_location, layers=layers or {})

    @property
    def target_count(self) -> int:
        """A target receives one prediction: each word, or the whole text."""
        return 1 if self.words is None else len(self.words)

    def get_text_fields(self) -> dict[str, str]:
        """The text under the keys that transformers' pipelines use."""
        return {"text": self.pair[0], "text_pair": self.pair[1]} if self.pair else {"text": self.text}

    def map_text(self, transform: Callable[[str], str]) -> Example:
        """Apply `transform` to each word, or to the text if there are no words."""
        if self.pair:
            return Example.from_pair(
                transform(self.pair[0]), transform(self.pair[1]), self.labels, self.source_location
            )
        if self.words is None:
            return Example(transform(self.text), self.labels, None, self.source_location, layers=self.layers)
        return Example.from_words(map(transform, self.words), self.labels, self.source_location, self.layers)


def count_example_words(examples: Sequence[Example]) -> list[int]:
    """Each example's number of words, which is estimated for unsegmented text in a script without spaces."""
    if examples and examples[0].words is not None:
        return [len(example.text.split()) for example in examples]
    return estimate_word_counts(collect_texts(examples)).to_list()


def collect_texts(examples: Iterable[Example]) -> pl.Series:
    import polars as pl  # Prediction does without it.

    return pl.Series("text", [example.text for example in examples], pl.String)
