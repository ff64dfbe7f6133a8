"""Unicode normalization and match keys."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    import polars as pl

# A key this long does not recur by chance.
MIN_UNIQUE_KEY_LENGTH = 30

# Apostrophes that Unicode classifies as letters, the Arabic tatweel, the grapheme joiner and variation selectors.
_IGNORED = r"\x{2B9}-\x{2BF}\x{640}\x{34F}\x{FE00}-\x{FE0F}"
# After lowercasing, the letters and marks whose uppercase does not map back to them.
_IRREGULAR_CASE = r"ßıǰẖ-ẙ\x{307}\x{308}\x{30A}\x{30C}\x{331}\x{345}\x{1C80}-\x{1C88}\p{Greek}"
# A character of these scripts is a syllable or a word.
_SYLLABIC = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Ethiopic}\p{Yi}\p{Vai}\p{Cherokee}\p{Canadian_Aboriginal}]"
_ASCII_NON_ALPHANUMERIC = bytes(code for code in range(128) if not chr(code).isalnum()).replace(b"\n", b"")


def build_match_keys(texts: pl.Series) -> pl.Series:
    """Keep case-folded letters, marks and digits. Marks stay because tone alone can distinguish words."""
    is_ascii_line = ~(_find_non_ascii_texts(texts) | texts.str.contains("\n", literal=True))
    return apply_where(apply_where(texts, is_ascii_line, _build_ascii_keys), ~is_ascii_line, _build_unicode_keys)


def build_lowercase_keys(texts: pl.Series) -> pl.Series:
    """Match keys without case folding. Derived splits and stored hashes depend on them, so they must not change."""
    return normalize_unicode(texts, "NFKC").str.to_lowercase().str.replace_all(r"[[^\p{L}\p{M}\p{N}]ʼ]+", "")


def measure_key_lengths(keys: pl.Series) -> pl.Series:
    """Lengths that are comparable between scripts: a syllabic character counts as two letters."""
    return keys.str.len_chars() + keys.str.count_matches(_SYLLABIC)


def repeat_syllabic_characters(keys: pl.Series) -> pl.Series:
    """Pad each key to the length that `measure_key_lengths` gives it."""
    return keys.str.replace_all(_SYLLABIC, "$0$0")


def normalize_unicode(texts: pl.Series, form: Literal["NFC", "NFKC"] = "NFC") -> pl.Series:
    mask = search_non_ascii_texts(texts, r"[^\x00-\x7f‘’“”–—]")
    return apply_where(texts, mask, lambda subset: subset.str.normalize(form))


def _find_non_ascii_texts(texts: pl.Series) -> pl.Series:
    return texts.str.len_bytes() != texts.str.len_chars()


def search_non_ascii_texts(texts: pl.Series, pattern: str) -> pl.Series:
    """A faster `str.contains` for a `pattern` that matches no ASCII text."""
    mask = _find_non_ascii_texts(texts)
    return mask.clone().scatter(mask.arg_true(), texts.filter(mask).str.contains(pattern)) if mask.any() else mask


def apply_where(texts: pl.Series, mask: pl.Series, transform: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Apply a slow `transform` only to the texts in `mask`."""
    if not mask.any():
        return texts
    return texts.clone().scatter(mask.arg_true(), transform(texts.filter(mask)))


def normalize_nfc(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _build_ascii_keys(texts: pl.Series) -> pl.Series:
    """Equals `_build_unicode_keys` on ASCII text without line breaks, and is several times as fast."""
    import polars as pl  # Prediction imports this module, and does without polars.

    joined = texts.str.join("\n").cast(pl.Binary).item().translate(None, _ASCII_NON_ALPHANUMERIC)
    return pl.Series([joined.lower()]).cast(pl.String).str.split("\n").explode()


def _build_unicode_keys(texts: pl.Series) -> pl.Series:
    keys = build_lowercase_keys(texts)
    return apply_where(keys, search_non_ascii_texts(keys, f"[{_IRREGULAR_CASE}{_IGNORED}]"), _fold_case)


def _fold_case(keys: pl.Series) -> pl.Series:
    """Unlike Unicode's default folding, also equate the Turkish dotted and dotless i, and Greek without accents."""
    folded = keys.str.replace_all(f"[{_IGNORED}]", "").str.normalize("NFD").str.to_uppercase().str.to_lowercase()
    unmarked = folded.str.replace_all(r"([ij]\x{328}?)\x{307}|(\p{Greek})\p{M}+", "${1}${2}")
    return unmarked.str.replace_all("ς", "σ", literal=True).str.normalize("NFC")
