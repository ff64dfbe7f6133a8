"""USFM scripture: one document per chapter, without notes, references or verse numbers."""

import io
import re
from typing import Any

from lugha_core.corpus.extractors.base import CorpusFile
from lugha_core.corpus.line_breaks import join_wrapped_lines
from lugha_core.errors import UserError

_NON_TEXT_TYPES = {"book", "figure", "note"}
# Identification, tables of contents, references and alternative numbers.
_NON_TEXT_MARKER = re.compile(r"(ide|usfm|sts|rem|h|toca?|cl|cp|ca|va|vp|r|mr|sr|rq|ior|xt|fm)\d?")
_CHAPTER_START = re.compile(r"(?=\\c\s+\d)")
_POETRY_MARKER = re.compile(r"qm?\d?")


def extract_usfm(file: CorpusFile) -> list[str]:
    text = file.read_text().replace("\xa0", " ")  # The parser does not end a marker at a no-break space.
    if not re.search(r"\\(id|c|v) ", text):
        file.reject("has no USFM book, chapter or verse marker")
        return []
    chapters: list[list[str]] = [[]]
    # The parser's time is quadratic in the length of its input.
    for node in (node for part in _CHAPTER_START.split(text) if part.strip() for node in _parse_nodes(part, file)):
        if isinstance(node, dict) and node["type"] == "chapter":
            chapters.append([])
        elif lines := [line for line in _render_node(node).split("\n") if line.strip()]:
            is_poetry = isinstance(node, dict) and _POETRY_MARKER.fullmatch(node.get("marker", ""))
            if is_poetry and chapters[-1] and lines[0].lstrip()[0].islower():
                lines[0] = join_wrapped_lines([chapters[-1].pop(), lines[0].strip()])
            chapters[-1] += [" ".join(line.split()) for line in lines]
    return list(map("\n".join, chapters))


def _parse_nodes(text: str, file: CorpusFile) -> list[Any]:
    import usfmtc

    try:
        return usfmtc.USX.fromUsfm(io.StringIO(text)).outUsj()["content"]
    except Exception as error:  # The parser has no exception class for input that it cannot recover from.
        raise UserError(f"cannot read {file.path} as USFM: {error}") from None


def _render_node(node: Any) -> str:
    if isinstance(node, str):
        return node.replace("\n", " ")
    if node["type"] in _NON_TEXT_TYPES or _NON_TEXT_MARKER.fullmatch(node.get("marker", "")):
        return ""
    text = "".join(map(_render_node, node.get("content", ())))
    return text if node["type"] in ("char", "ms", "ref") else f"\n{text}"
