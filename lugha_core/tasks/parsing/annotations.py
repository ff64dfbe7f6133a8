"""A word's annotations in a treebank, and their validation."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from lugha_core.errors import UserError
from lugha_core.tasks.example import Example
from lugha_core.tasks.parsing.trees import find_cycle

UNFILLED = "_"
_FEATURES = re.compile(r"_|[^=|]+=[^|]+(\|[^=|]+=[^|]+)*")


class WordAnnotation(NamedTuple):
    """The CoNLL-U columns that a parser predicts, after the form."""

    form: str
    lemma: str
    upos: str
    feats: str
    head: int
    """The head's word ID, which starts at 1. The root word has 0."""
    deprel: str


def get_annotations(example: Example) -> list[WordAnnotation]:
    layers = example.layers
    lemmas = (unicodedata.normalize("NFC", lemma) for lemma in layers["lemma"])
    columns = example.words or (), lemmas, layers["upos"], layers["feats"], map(int, layers["head"]), layers["deprel"]
    return list(map(WordAnnotation, *columns))


def build_example(words: Sequence[WordAnnotation]) -> Example:
    """The inverse of `get_annotations`."""
    columns = zip(WordAnnotation._fields, zip(*words, strict=True), strict=True)
    layers = {name: tuple(map(str, column)) for name, column in columns}
    return Example.from_words(layers.pop("form"), map(strip_subtype, layers["deprel"]), layers=layers)


def strip_subtype(deprel: str) -> str:
    return deprel.partition(":")[0]


def is_root_relation(deprel: str) -> bool:
    """spaCy and CoNLL-X treebanks write `ROOT`."""
    return strip_subtype(deprel).lower() == "root"


def parse_features(feats: str) -> dict[str, str]:
    return {} if feats == UNFILLED else dict(item.split("=", 1) for item in feats.split("|"))


def validate_tree(example: Example) -> None:
    """Raise a `UserError` with the line of the first word that keeps the sentence from being a labeled tree."""
    layers = example.layers
    if "head" not in layers:
        raise UserError(f"{example.source_location}: kind=parsing needs a treebank in CoNLL-U format")

    def make_error(word_id: int, problem: str) -> UserError:
        location = layers["location"][word_id - 1] if "location" in layers else example.source_location
        return UserError(f"{location}: {problem}")

    for word_id, stated_id in enumerate(layers.get("id", ()), 1):
        if stated_id != str(word_id):
            raise make_error(word_id, f"expected the word ID {word_id}, not {stated_id}")
    heads, word_count = [0], example.target_count
    for word_id, (head, deprel, feats) in enumerate(
        zip(layers["head"], layers["deprel"], layers["feats"], strict=True), 1
    ):
        if head == UNFILLED:
            hint = "complete or remove this sentence. To tag UPOS without trees, remove ,kind=parsing"
            raise make_error(word_id, f"HEAD is unfilled; {hint}")
        if not head.isdecimal() or int(head) > word_count:
            raise make_error(word_id, f"HEAD must be a word ID from 0 to {word_count}, not '{head}'")
        if deprel in ("", UNFILLED) or "=" in deprel:
            raise make_error(word_id, f"DEPREL must name a relation, not '{deprel}'")
        if not _FEATURES.fullmatch(feats):
            raise make_error(word_id, f"FEATS must be _ or Name=Value pairs joined by |, not '{feats}'")
        heads.append(int(head))
    if cycle := sorted(find_cycle(heads)):
        raise make_error(cycle[0], f"the heads form a cycle through the word IDs {cycle}")
    if len(roots := [word_id for word_id in range(1, len(heads)) if not heads[word_id]]) > 1:
        raise make_error(roots[1], f"a tree has one root, but the word IDs {roots} all have HEAD 0")
    for word_id, deprel in enumerate(layers["deprel"], 1):
        if heads[word_id] and is_root_relation(deprel):
            raise make_error(word_id, f"DEPREL is '{deprel}', so HEAD must be 0, not {heads[word_id]}")
