"""Scripts that are written without spaces between words, such as Thai, Khmer and Chinese."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lugha_core.text.normalization import apply_where, search_non_ascii_texts

if TYPE_CHECKING:
    import polars as pl

_SCRIPTS = (
    *("Thai", "Lao", "Khmer", "Myanmar", "Tai_Le", "New_Tai_Lue", "Tai_Tham", "Tai_Viet", "Ahom"),
    *("Tibetan", "Javanese", "Balinese", "Buginese", "Han", "Hiragana", "Katakana", "Yi"),
)
# A letter or mark of these scripts, in the syntax that polars, tokenizers and `regex.VERSION1` share.
UNSPACED_CHARACTER = r"[[" + "".join(rf"\p{{{script}}}" for script in _SCRIPTS) + r"ー]&&[\p{L}\p{M}]]"
_LETTER = r"[\p{L}\p{M}]"
_IDEOGRAPHIC = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Yi}]"
# Approximates a word by length: two ideographs, or up to three letters with their marks.
_APPROXIMATE_WORD = rf"{_IDEOGRAPHIC}{{1,2}}|(?:{UNSPACED_CHARACTER}\p{{M}}*){{1,3}}"


def is_mostly_unspaced(texts: pl.Series) -> bool:
    """Whether most of the text is in a script without spaces. A quotation in such a script does not suffice."""
    lengths = texts.str.len_chars()
    return 2 * lengths.filter(find_unspaced_texts(texts)).sum() > lengths.sum()


def insert_approximate_spaces(texts: pl.Series) -> pl.Series:
    """Delimit units of about a word's length, for statistics that count words. Other scripts are unchanged."""

    def insert_spaces(subset: pl.Series) -> pl.Series:
        return subset.str.replace_all(_APPROXIMATE_WORD, " $0 ").str.replace_all(" +", " ").str.strip_chars(" ")

    return apply_where(texts, find_unspaced_texts(texts), insert_spaces)


def estimate_word_counts(texts: pl.Series) -> pl.Series:
    """Words are delimited by whitespace, or estimated from length in a script without spaces."""
    return insert_approximate_spaces(texts).str.count_matches(r"\S+")


def find_unspaced_texts(texts: pl.Series) -> pl.Series:
    """A mask of the texts in which most letters are in a script without spaces."""
    mask = search_non_ascii_texts(texts, UNSPACED_CHARACTER)
    if not mask.any():
        return mask
    subset = texts.filter(mask)
    is_majority = 2 * subset.str.count_matches(UNSPACED_CHARACTER) > subset.str.count_matches(_LETTER)
    return mask.clone().scatter(mask.arg_true(), is_majority)
