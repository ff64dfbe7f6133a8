"""Splits raw text into words as a task's training split does.

Text is first split into atoms: runs of letters and digits, and single graphemes of punctuation or of a script without
spaces. A linear classifier then decides each boundary between adjacent atoms. Its features are a stored format.
"""

import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Container, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Self

import msgspec
import regex

from lugha_core.errors import wrap_read_errors
from lugha_core.io.atomic import write_text_atomic
from lugha_core.text.unspaced import UNSPACED_CHARACTER

type Span = tuple[int, int]
type SegmentedText = tuple[str, list[Span]]

SEGMENTER_FILE = "segmenter.json"

# Format characters, such as the soft hyphen. Joiners affect spelling, and a zero-width space separates words.
_INVISIBLE = r"[\p{Cf}--[\u200b-\u200d]]"
_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}]--{UNSPACED_CHARACTER}]"
_ATOM = regex.compile(
    rf"{_LETTER}+(?:[\p{{Cf}}--\u200b]+{_LETTER}+)*[\u200c\u200d]*|(?![\s\p{{Cc}}\p{{Cf}}])\X", regex.VERSION1
)
_ASCII_ATOM = re.compile(r"[0-9A-Za-z]+|[!-~]")  # The same on ASCII text, and faster.
_INVISIBLE_RUN = regex.compile(f"{_INVISIBLE}*", regex.VERSION1)
_UNSPACED = regex.compile(UNSPACED_CHARACTER, regex.VERSION1)
_ETHIOPIC_WORD = regex.compile(r"[\p{Ethiopic}&&\p{L}]+", regex.VERSION1)
_ETHIOPIC_WORDSPACE = regex.compile(r"(?<!፡ ?)፡(?! ?[፡-])")
_ATTACHES_LEFT = regex.compile(r"[\p{Pe}\p{Pf}\p{Terminal_Punctuation}%…/-]+")
_ATTACHES_RIGHT = regex.compile(r"[\p{Ps}\p{Pi}¿¡/]+|.*-")
_WORD_TYPES = frozenset(("lower", "upper", "digit", "unspaced"))

_MAX_LEXICON_ATOMS, _LEXICON_FOLD_COUNT = 12, 10
_MAX_ATOM_LENGTH, _MAX_CACHED_ATOMS, _MAX_CACHE_SIZE = 6, 8, 20_000
_REGULARIZATION, _MIN_WEIGHT = 0.03, 0.003


@dataclass(frozen=True)
class WordSegmenter:
    """Without `weights`, it keeps letters and inner apostrophes together and splits off every other character."""

    weights: dict[str, float] = field(default_factory=dict)
    """By feature. A positive sum joins two atoms."""
    lexicon: frozenset[str] = frozenset()
    """The training words in scripts without spaces."""
    keeps_wordspace: bool = False
    """The training split has the Ethiopic wordspace between its words."""
    multiword_tokens: dict[str, list[str]] = field(default_factory=dict)
    """For a parser: the syntactic words of a lowercased token, such as `de` and `el` for `del`."""

    @classmethod
    def fit(cls, sentences: Sequence[SegmentedText]) -> Self:
        """`sentences` are raw texts with the offsets of their words."""
        folds = [sentences[index::_LEXICON_FOLD_COUNT] for index in range(_LEXICON_FOLD_COUNT)]
        lexicons = [_build_lexicon(fold) for fold in folds]
        rows: list[str] = []
        targets: list[bool] = []
        for index, fold in enumerate(folds):
            # Excluding the fold's own words gives training the unknown words that prediction will have.
            lexicon = frozenset().union(*lexicons[:index], *lexicons[index + 1 :])
            for text, offsets in fold:
                starts = {start for start, _ in offsets}
                for spans, atoms in _split_chunks(text):
                    rows += map("\0".join, _extract_features(atoms, lexicon))
                    targets += [start not in starts for start, _ in spans[1:]]
        keeps_wordspace = _uses_wordspace(" ".join(text for text, _ in sentences))
        return cls(_fit_weights(rows, targets), frozenset().union(*lexicons), keeps_wordspace)

    @classmethod
    def load(cls, path: Path) -> Self:
        with wrap_read_errors(path):
            return msgspec.json.decode(path.read_bytes(), type=cls)

    def save(self, path: Path) -> None:
        write_text_atomic(path, msgspec.json.encode(self, order="deterministic").decode())

    def find_word_offsets(self, text: str) -> list[Span]:
        if not self.keeps_wordspace and _uses_wordspace(text):
            text = _ETHIOPIC_WORDSPACE.sub(" ", text)
        offsets: list[Span] = []
        position = 0
        for part in text.split(" "):
            if part.isalnum() and (part.isascii() or not _UNSPACED.search(part)):  # One atom, as most parts are.
                offsets.append((position, position + len(part)))
            else:
                for spans, atoms in _split_chunks(part):
                    for (start, end), is_joined in zip(spans, self._find_joins(atoms), strict=True):
                        offsets.append((offsets.pop()[0] if is_joined else position + start, position + end))
            position += len(part) + 1
        return offsets

    def _find_joins(self, atoms: list[str]) -> list[bool]:
        """Whether each atom continues the previous one's word."""
        if len(atoms) > _MAX_CACHED_ATOMS:
            return self._classify_boundaries(atoms)
        if len(cache := self._join_cache) > _MAX_CACHE_SIZE:
            cache.clear()
        if (key := tuple(map(self._get_atom_key, atoms))) not in cache:
            cache[key] = self._classify_boundaries(atoms)
        return cache[key]

    def _get_atom_key(self, atom: str) -> Hashable:
        """Words that are in no feature differ only in their type and length."""
        if self.lexicon or not atom.isalnum() or (lowercase := atom.lower()) in self._feature_words:
            return atom
        return _get_atom_type(atom), min(len(lowercase), _MAX_ATOM_LENGTH)

    def _classify_boundaries(self, atoms: list[str]) -> list[bool]:
        # The first feature is the boundary's type. If training lacked that type, the default rule applies.
        return [False] + [
            sum(map(self.weights.get, features, itertools.repeat(0.0))) > 0
            if features[0] in self.weights
            else _is_joined_by_default(atoms, index)
            for index, features in enumerate(_extract_features(atoms, self.lexicon), 1)
        ]

    @cached_property
    def _feature_words(self) -> frozenset[str]:
        return frozenset(" ".join(self.weights).replace("|", " ").replace(":", " ").split(" "))

    @cached_property
    def _join_cache(self) -> dict[Hashable, list[bool]]:
        return {}

    def split_words(self, text: str) -> list[str]:
        return [remove_invisible_characters(text[start:end]) for start, end in self.find_word_offsets(text)]


def remove_invisible_characters(word: str) -> str:
    return word if word.isascii() else _INVISIBLE_RUN.sub("", word)


def detokenize_words(words: Sequence[str], spaces_after: Sequence[bool] | None = None) -> SegmentedText:
    """Join `words` into raw text. Without `spaces_after`, spacing follows the common typographic conventions."""
    text, offsets = "", []
    for word, has_space in zip(words, spaces_after or _infer_spaces(words), strict=True):
        offsets.append((len(text), len(text) + len(word)))
        text += word + " " * has_space
    return text.rstrip(" "), offsets


def _infer_spaces(words: Sequence[str]) -> Iterator[bool]:
    quote_counts: Counter[str] = Counter()
    for word, following in itertools.pairwise([*words, ""]):
        quote_counts[word] += 1
        is_quoted = any(quote_counts[quote] % 2 and quote in (word, following) for quote in "\"'")
        is_unspaced = _UNSPACED.match(word[-1:]) and _UNSPACED.match(following)
        yield not (is_quoted or is_unspaced or _ATTACHES_RIGHT.fullmatch(word) or _ATTACHES_LEFT.fullmatch(following))


def _uses_wordspace(text: str) -> bool:
    """Modern Ethiopic text has spaces, and uses the wordspace occasionally as a comma."""
    return "፡" in text and 2 * len(_ETHIOPIC_WORDSPACE.findall(text)) >= len(_ETHIOPIC_WORD.findall(text))


def _split_chunks(text: str) -> Iterator[tuple[list[Span], list[str]]]:
    """Yield the offsets and the normalized strings of each sequence of adjacent atoms."""
    chunks: list[list[Span]] = []
    previous_end = 0
    for match in (_ASCII_ATOM if text.isascii() else _ATOM).finditer(text):
        start, end = match.span()
        if not chunks or (start > previous_end and remove_invisible_characters(text[previous_end:start])):
            chunks.append([])
        chunks[-1].append((start, end))
        previous_end = end
    return ((spans, [_normalize_atom(text[start:end]) for start, end in spans]) for spans in chunks)


@lru_cache(1 << 16)
def _normalize_atom(atom: str) -> str:
    return unicodedata.normalize("NFC", remove_invisible_characters(atom)).replace("’", "'")


@lru_cache(1 << 16)
def _get_atom_type(atom: str) -> str:
    """A punctuation mark is its own type."""
    if _UNSPACED.match(atom):
        return "unspaced"
    if atom[:1].isnumeric():
        return "digit"
    return ("lower" if atom == atom.lower() else "upper") if any(map(str.isalpha, atom)) else atom


def _is_joined_by_default(atoms: list[str], index: int) -> bool:
    def is_word_part(position: int) -> bool:
        neighbors = [_get_atom_type(atom) in _WORD_TYPES for atom in atoms[max(position - 1, 0) : position + 2]]
        return _get_atom_type(atoms[position]) in _WORD_TYPES or (atoms[position] == "'" and sum(neighbors) == 2)

    return is_word_part(index - 1) and is_word_part(index)


def _build_lexicon(sentences: Iterable[SegmentedText]) -> set[str]:
    words = {text[start:end] for text, offsets in sentences for start, end in offsets}
    return {_normalize_atom(word) for word in words if _UNSPACED.search(word)}


def _extract_features(atoms: list[str], lexicon: Container[str]) -> Iterator[list[str]]:
    """Yield the features of each boundary between `atoms`, starting with its type."""
    if len(atoms) == 1:
        return
    padding = [" "] * 3
    padded, types = [*padding, *map(str.lower, atoms), *padding], [*padding, *map(_get_atom_type, atoms), *padding]
    lexicon_features = _extract_lexicon_features(atoms, lexicon) if "unspaced" in types else [[]] * len(atoms)
    for index in range(1, len(atoms)):
        window, type_window = padded[index : index + 6], types[index : index + 6]
        if type_window[2] == type_window[3] == "unspaced":
            features = ["unspaced", *lexicon_features[index]]
            features += [f"{start}:{'|'.join(window[start:end])}" for start, end in _UNSPACED_NGRAMS]
        else:
            coarse = ["word" if name in _WORD_TYPES else name for name in type_window]
            # A mark between two words, as in `ng'ombe`, differs from the same mark at the edge of a word.
            is_inner = coarse[1:4:2] == ["word", "word"] or coarse[2:5:2] == ["word", "word"]
            pair = f"{coarse[2]}|{coarse[3]}|{is_inner:d}"
            features = [pair, *lexicon_features[index]]
            for start, end in _SPACED_NGRAMS:
                features.append(f"{pair} {start}:{'|'.join(window[start:end])}")
                features.append(f"{pair} {start}t:{'|'.join(type_window[start:end])}")
            features += [f"{pair} {offset}n:{min(len(window[offset]), _MAX_ATOM_LENGTH)}" for offset in range(1, 5)]
        yield features


# Slices of the six atoms around a boundary.
_UNSPACED_NGRAMS = [(start, start + size) for size in (1, 2, 3) for start in range(7 - size)] + [(1, 5)]
_SPACED_NGRAMS = [(1, 2), (2, 3), (3, 4), (4, 5), (2, 4), (1, 4), (2, 5), (1, 5), (0, 4), (2, 6)]


def _extract_lexicon_features(atoms: list[str], lexicon: Container[str]) -> list[list[str]]:
    """For the boundary before each atom: the known words at it, and whether the best cover by known words has it."""
    count = len(atoms)
    ending, starting, spanning = ([0] * (count + 1) for _ in range(3))
    features: list[list[str]] = [[] for _ in range(count + 1)]
    edges = [(start, start + 1, 3) for start in range(count)]
    for start in range(count):
        for end, word in enumerate(itertools.accumulate(atoms[start : start + _MAX_LEXICON_ATOMS]), start + 1):
            if word in lexicon:
                edges.append((start, end, 2))
                length = min(end - start, 6)
                starting[start], ending[end] = length, max(ending[end], length)
                for inner in range(start + 1, end):
                    spanning[inner] = max(spanning[inner], length)
                    features[inner].append(f"in:{inner - start}|{word}")
                if end - start > 1:
                    features[start].append(f"start:{word}")
                    features[end].append(f"end:{word}")
    # The lowest cost of covering the atoms before and after each boundary.
    forward, backward = [0] + [3 * count] * count, [3 * count] * count + [0]
    edges.sort()
    for start, end, cost in edges:
        forward[end] = min(forward[end], forward[start] + cost)
    for start, end, cost in reversed(edges):
        backward[start] = min(backward[start], backward[end] + cost)
    joined_costs = [4 * count + 9] * (count + 1)
    for start, end, cost in edges:
        for inner in range(start + 1, end):
            joined_costs[inner] = min(joined_costs[inner], forward[start] + cost + backward[end])
    for index, row in enumerate(features):
        margin = max(-4, min(forward[index] + backward[index] - joined_costs[index], 7))
        left, right, inner = ending[index], starting[index], spanning[index]
        row += [f"margin:{margin}", f"lengths:{left}|{right}|{inner > 0:d}", f"cover:{margin}|{inner}"]
        row += [f"left:{margin}|{left}", f"right:{margin}|{right}"]
    return features


def _fit_weights(rows: list[str], targets: list[bool]) -> dict[str, float]:
    """Each row holds a boundary's features, separated by NUL."""
    if not rows:
        return {}
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.svm import LinearSVC

    vectorizer = CountVectorizer(analyzer=lambda row: row.split("\0") if row else [], binary=True)
    # The classifier requires both classes. Rows without features do not affect its weights.
    matrix = vectorizer.fit_transform([*rows, "", ""])
    classifier = LinearSVC(C=_REGULARIZATION, fit_intercept=False, dual=True, tol=0.01, random_state=0)
    weights = classifier.fit(matrix, [*targets, False, True]).coef_[0].round(3).tolist()
    boundary_types = {row.partition("\0")[0] for row in rows}
    return {
        name: weights[column]
        for name, column in vectorizer.vocabulary_.items()
        if abs(weights[column]) >= _MIN_WEIGHT or name in boundary_types
    }
