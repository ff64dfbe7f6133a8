"""A parser's predictions as CoNLL-U."""

import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any

from finetune.inference.segmentation import list_surface_tokens
from lugha_core.tasks.example import Example

type Word = dict[str, Any]


def format_conllu(results: Iterable[tuple[Example, list[Word], list[str]]]) -> Iterator[str]:
    """Yield each sentence. A result is the input, its predicted words, and further comment lines."""
    sentence_ids = itertools.count(1)
    for item, words, comments in results:
        if "multiword" in item.layers:
            yield _format_treebank_sentence(words, item, next(sentence_ids))
            continue
        starts = [index for index, word in enumerate(words) if word["id"] == 1]
        for start, end in itertools.pairwise([*starts, len(words)]):
            yield "".join(comments) + _format_raw_sentence(words[start:end], item.text, next(sentence_ids))


def _format_treebank_sentence(words: list[Word], item: Example, sentence_id: int) -> str:
    """Keeps the input's comments, multiword tokens, XPOS and MISC, and adds the comments that UD requires."""
    layers, tokens = item.layers, list_surface_tokens(item)
    text = "".join(form + " " * ("SpaceAfter=No" not in misc) for form, misc, _ in tokens)
    lines = [layers["comments"][0]]
    for key, value in {"sent_id": sentence_id, "text": _clean_cell(text)}.items():
        lines += [] if re.search(rf"(?m)^#\s*{key}\s*=", lines[0]) else [f"# {key} = {value}"]
    rows = zip(layers["multiword"], map(_format_word, words, layers["misc"], layers["xpos"]), strict=True)
    return "".join(f"{line}\n" for line in itertools.chain(lines, *rows) if line) + "\n"


def _format_raw_sentence(words: list[Word], text: str, sentence_id: int) -> str:
    """The words of a multiword token have the same offsets."""
    tokens = [list(group) for _, group in itertools.groupby(words, lambda word: word["start"])]
    lines, sentence_text = [], ""
    for token, following in zip(tokens, [*tokens[1:], None], strict=True):
        first, form = token[0], _clean_cell(token[0]["text"] if token[1:] else token[0]["form"])
        has_space = not following or any(map(str.isspace, text[first["end"] : following[0]["start"]]))
        misc, sentence_text = "_" if has_space else "SpaceAfter=No", sentence_text + form + " " * has_space
        if token[1:]:
            lines.append("\t".join([f"{first['id']}-{token[-1]['id']}", form, *"_" * 7, misc]))
        lines += [_format_word(word, "_" if token[1:] else misc) for word in token]
    return "\n".join([f"# sent_id = {sentence_id}", f"# text = {sentence_text.rstrip()}", *lines]) + "\n\n"


def _format_word(word: Word, misc: str, xpos: str = "_") -> str:
    cells = word["id"], word["form"], word["lemma"], word["upos"], xpos, word["feats"], word["head"], word["deprel"]
    return "\t".join(_clean_cell(str(cell)) for cell in (*cells, "_", misc))


def _clean_cell(cell: str) -> str:
    """CoNLL-U requires NFC, and allows no empty cell, tab or line break."""
    return unicodedata.normalize("NFC", " ".join(cell.split())) or "_"
