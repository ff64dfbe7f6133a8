"""Word, sentence and inner-capital patterns for any script."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tokenizers import Regex, pre_tokenizers

if TYPE_CHECKING:
    import polars as pl

from lugha_core.text.normalization import apply_where

# In the syntax that polars and tokenizers share. Marks and joiners count as letters.
WORD_CHARACTER = r"[\p{L}\p{M}\p{N}\x{200C}\x{200D}]"
WORD = rf"{WORD_CHARACTER}+(?:['’]{WORD_CHARACTER}+)*"
# Vocabulary extension counts only decimal digits. In the syntax of the `regex` module.
VOCABULARY_WORD_CHARACTER = r"[\p{L}\p{M}\p{Nd}\u200c\u200d]"

# Many languages write a prefix before a name's capital, as in `eThekwini`. Stored CRFs depend on the last pattern.
INNER_CAPITAL_BOUNDARY = r"(\p{Ll}\p{M}*)(\p{Lu})"
PREFIXED_NAME = r"\p{L}[\p{Ll}\p{M}]*(\p{Lu}.*)"
CRF_PREFIXED_NAME = r"(.+?)(\p{Lu}\p{Ll}.*)"

_CLOSER = r"""[\p{Pe}\p{Pf}"']"""
# Unicode's terminators, the Tibetan shad, and the Ethiopic full stop typed as two word separators.
_TERMINATOR = r"(?:[\p{Sentence_Terminal}།༎--.!?．․]|፡፡)"
# A full stop also occurs in numbers and addresses, so it needs a following space. Greek asks questions with `;`.
_SENTENCE_END = (
    rf"(?:[.!?…．․]|\p{{Greek}};){_CLOSER}*\p{{Zs}}+|(?:{_TERMINATOR}+|\p{{Ethiopic}} ?::){_CLOSER}*\p{{Zs}}*"
)


def build_word_splitter() -> pre_tokenizers.PreTokenizer:
    """Split into words, with every other visible character as a token of its own."""
    return pre_tokenizers.Split(Regex(rf"{WORD}|\S"), behavior="removed", invert=True)


def split_words(texts: pl.Series) -> pl.Series:
    """For each text, a list of its words and punctuation marks."""
    return texts.str.extract_all(rf"{WORD}|\S")


def split_sentences(texts: pl.Series, sentence_end: str = _SENTENCE_END) -> pl.Series:
    """A list of sentences per text. Concatenating a line's sentences restores the line."""
    texts = texts.str.replace_all(sentence_end, "$0\n")
    # Scrapers join paragraphs without a space. A pattern that starts with a literal is faster to search for.
    return apply_where(
        texts,
        texts.str.contains(r"[.!?][\"”’]?\p{Lu}"),
        lambda subset: subset.str.replace_all(r"(\p{Ll}[.!?][\"”’]?)(\p{Lu})", "$1\n$2"),
    ).str.split("\n")
