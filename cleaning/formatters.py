"""Formatters rewrite documents. The slow ones process only the documents that a fast search matches."""

import re

import ftfy
import polars as pl

from lugha_core.corpus.line_breaks import join_hyphenated_words
from lugha_core.text.normalization import apply_where, normalize_unicode

_BLOCK = "article|aside|blockquote|br|dd|div|dt|figcaption|footer|h[1-6]|header|li|main|nav|p|section|td|th|title|tr"
_INLINE = "a|b|body|button|code|em|font|form|head|hr|html|i|ol|pre|small|span|strong|su[bp]|table|tbody|thead|u|ul"
_ATTRIBUTES = r"\s+[\w:-]+\s*=[^<>]*"
# A word in angle brackets is text, unless it names an element, closes one or has attributes.
_TAG = rf"(?i)</[a-z][\w:-]*>|<[a-z][\w:-]*{_ATTRIBUTES}>|<(?:{_INLINE}|[a-z]+:[a-z]+)\s*/?>|<input\b[^<>]*>"
_INVISIBLE = r"[\x00-\x08\x0e-\x1f\x7f-\x84\x86-\x9f\xad\x{FEFF}]"
_SPECIAL_SPACE = r"[\s&&[^ \n]]"
_MAX_WRAPPED_WIDTH = 140
_MOJIBAKE = "[Â-ô][\u0080-¿€‚ƒ„…†‡ˆ‰Š‹ŒŽ‘’“”•–—˜™š›œžŸ]"


def remove_markup(documents: pl.Series) -> pl.Series:
    """Strip HTML and common Markdown and wiki markup. Links keep their text."""
    return apply_where(documents, documents.str.contains(r"<|&|\[\[|\]\(|\*\*|# "), _strip_markup)


def fix_encoding(documents: pl.Series) -> pl.Series:
    """Fix mojibake: UTF-8 that was decoded as Windows-1252."""
    has_lead_byte = documents.cast(pl.Binary).bin.contains(b"\xc3")  # In UTF-8, every match of _MOJIBAKE starts so.
    return apply_where(documents, has_lead_byte, _fix_mojibake)


def fix_hyphenation(documents: pl.Series) -> pl.Series:
    """Rejoin words that were hyphenated at the end of a line."""
    mask = documents.str.contains(r"[-\u2010\xad] *\r?\n")
    return apply_where(documents, mask, _join_wrapped_words)


def normalize_text(documents: pl.Series) -> pl.Series:
    """Apply NFC, collapse spaces and remove invisible characters, except the joiners that some scripts need."""
    has_special = documents.str.contains(f"{_INVISIBLE}|{_SPECIAL_SPACE}")
    spaced = apply_where(documents, has_special, _replace_special_characters).str.replace_all("  +", " ")
    return normalize_unicode(spaced).str.replace_many([" \n ", " \n", "\n "], ["\n"], leftmost=True).str.strip_chars()


def _replace_special_characters(documents: pl.Series) -> pl.Series:
    visible = documents.str.replace_all(r"\r\n?", "\n").str.replace_all(_INVISIBLE, "")
    return visible.str.replace_all(_SPECIAL_SPACE, " ")


def _strip_markup(documents: pl.Series) -> pl.Series:
    stripped = (
        documents.str.replace_all(r"(?is)<script\b.*?</script>|<style\b.*?</style>|<!--.*?-->|<!doctype[^>]*>", " ")
        .str.replace_all(rf"(?i)</?(?:{_BLOCK})(?:{_ATTRIBUTES})?\s*/?>", "\n")
        .str.replace_all(_TAG, "")
        .str.replace_all(r"\[\[(?:[^\[\]|\n]*\|)?([^\[\]|\n]*)\]\]", "$1")
        .str.replace_all(r"!?\[([^\[\]\n]*)\]\([^()\s]*[./#][^()\s]*\)", "$1")
        .str.replace_all(r"\B\*\*([^*\n]+)\*\*", "$1")
        .str.replace_all(r"(?m)^#{1,6} ", "")
    )
    matches = stripped.str.extract_all(r"(?i)&(?:amp;)*#?[a-z0-9]{1,10};").explode().drop_nulls().unique()
    entities = sorted(matches, key=len, reverse=True)  # `&amp;` is a prefix of a doubly escaped entity.
    characters = [ftfy.fixes.unescape_html(re.sub("(?i)^&(amp;)+(?=.)", "&", entity)) for entity in entities]
    return stripped.str.replace_many(entities, characters, leftmost=True) if entities else stripped


def _join_wrapped_words(documents: pl.Series) -> pl.Series:
    """In a document with long lines, a line end is a sentence end, so a visible hyphen there joins nothing."""
    is_wrapped = documents.str.split("\n").list.eval(pl.element().str.len_chars()).list.max() <= _MAX_WRAPPED_WIDTH
    joined = documents.str.replace_all(r"\xad *\r?\n *", "")
    return apply_where(joined, is_wrapped, lambda texts: pl.Series(list(map(join_hyphenated_words, texts))))


def _fix_mojibake(documents: pl.Series) -> pl.Series:
    def fix_lines(texts: pl.Series) -> pl.Series:
        return pl.Series(["\n".join(map(ftfy.fix_encoding, text.split("\n"))) for text in texts])

    return apply_where(documents, documents.str.contains(_MOJIBAKE), fix_lines)


# In execution order.
FORMATTERS = {
    "mojibake": fix_encoding,
    "markup": remove_markup,
    "hyphenation": fix_hyphenation,
    "normalisation": normalize_text,
}
