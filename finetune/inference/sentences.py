"""Splits raw text into a parser's inputs: sentences of syntactic words."""

import itertools
import math
import unicodedata
from collections.abc import Iterator, Mapping, Sequence

import regex

from lugha_core.tasks.base import Span
from lugha_core.tasks.example import Example
from lugha_core.text.word_segmenter import remove_invisible_characters

# Decoding a tree takes quadratic time, so text without sentence punctuation is cut into equal parts.
_MAX_SENTENCE_TOKENS = 250
_TERMINATOR = regex.compile(r"[\p{Sentence_Terminal}།༎…]+|፡፡")
_CLOSER = regex.compile(r"""[\p{Pe}\p{Pf}"']+""")


def build_sentences(
    text: str, offsets: list[Span], multiword_tokens: Mapping[str, Sequence[str]]
) -> Iterator[tuple[list[Span], Example]]:
    """Yield each sentence with its words' offsets. The words of a multiword token all have that token's offsets."""
    for sentence in _split_sentences(text, offsets):
        size = math.ceil(len(sentence) / math.ceil(len(sentence) / _MAX_SENTENCE_TOKENS))
        for start in range(0, len(sentence), size):
            spans = sentence[start : start + size]
            tokens = [
                _expand_token(remove_invisible_characters(text[slice(*span)]), multiword_tokens) for span in spans
            ]
            word_spans = [span for span, words in zip(spans, tokens, strict=True) for _ in words]
            yield word_spans, Example.from_words((word for words in tokens for word in words), ())


def _expand_token(token: str, multiword_tokens: Mapping[str, Sequence[str]]) -> Sequence[str]:
    first, *others = multiword_tokens.get(unicodedata.normalize("NFC", token.lower()), [token])
    return [first[0].upper() + first[1:] if others and token[0].isupper() else first, *others]


def _split_sentences(text: str, offsets: list[Span]) -> Iterator[list[Span]]:
    """A terminator that the segmenter left inside a token, as in an abbreviation or a number, ends no sentence."""
    first_index, terminator = 0, ""
    for index, ((start, end), (next_start, _)) in enumerate(itertools.pairwise(offsets), 1):
        token = text[start:end]
        terminator = token if _TERMINATOR.fullmatch(token) else terminator if _CLOSER.fullmatch(token) else ""
        if not terminator or (following := text[next_start]).islower() or _TERMINATOR.match(following):
            continue
        # Scripts with their own terminators may have no space after them.
        if next_start > end or (not terminator.isascii() and not _CLOSER.match(following)):
            yield offsets[first_index:index]
            first_index, terminator = index, ""
    if offsets:
        yield offsets[first_index:]
