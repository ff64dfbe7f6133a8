"""CoNLL-U treebanks. UPOS is the default label, and every annotation column becomes a layer.

The layers `multiword` and `comments` hold the lines that precede a word, and `location` its file and line.
"""

import itertools
import re
from collections.abc import Iterable, Iterator

from lugha_core.datasets.columns import resolve_columns
from lugha_core.datasets.readers.base import DatasetFile
from lugha_core.datasets.readers.conll import check_column_counts, is_conll, split_blocks
from lugha_core.errors import UserError
from lugha_core.io.tables import Row
from lugha_core.tasks import get_task_type
from lugha_core.tasks.example import Example

_COLUMNS = ["id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc"]
_ID = re.compile(r"\d+([-.]\d+)?")


def is_conllu(file: DatasetFile) -> bool:
    return has_conllu_layout(file.lines) and (file.extension == ".conll" or is_conll(file))


def has_conllu_layout(lines: Iterable[str]) -> bool:
    first_line = next((line.rstrip(" \t\n") for line in lines if line.strip() and line[0] != "#"), "")
    return first_line.count("\t") == len(_COLUMNS) - 1 and bool(_ID.fullmatch(first_line.partition("\t")[0].strip()))


def read_conllu(file: DatasetFile) -> list[Example]:
    word_column = resolve_columns(file.path, _COLUMNS, file.source.text or "form")[0]
    default_label = get_task_type(file.source.kind or "tagging").treebank_column
    tag_column = resolve_columns(file.path, _COLUMNS, file.source.label or default_label)[0]
    examples = []
    for block in _split_sentences(file.lines):
        rows = [(line_number, line.split("\t")) for line_number, line in block if line[0] != "#"]
        _validate_rows(file, rows)
        # Multiword tokens (1-2) and empty nodes (1.1) are not syntactic words.
        if word_rows := [row for row in rows if row[1][0].strip().isdigit()]:
            columns = list(zip(*(cells for _, cells in word_rows), strict=True))
            layers = dict(zip(_COLUMNS[2:], columns[2:], strict=True))
            layers["id"] = tuple(map(str.strip, columns[0]))
            layers["location"] = tuple(f"{file.path}, line {line_number}" for line_number, _ in word_rows)
            ranges = {cells[0].partition("-")[0].strip(): "\t".join(cells) for _, cells in rows if "-" in cells[0]}
            layers["multiword"] = tuple(ranges.get(word_id, "") for word_id in layers["id"])
            comments = "\n".join(line for _, line in block if line[0] == "#")
            layers["comments"] = (comments, *[""] * (len(word_rows) - 1))
            location = f"{file.path}, line {rows[0][0]}"
            examples.append(Example.from_words(columns[word_column], columns[tag_column], location, layers=layers))
    return examples


def _split_sentences(lines: list[str]) -> Iterator[list[tuple[int, str]]]:
    """Concatenated files may lack a blank line, so a sentence also starts where the IDs restart."""
    for block in split_blocks(lines):
        starts = []
        if any(line.startswith("2\t") for _, line in block):  # Otherwise the IDs may be placeholders.
            for start in [index for index, (_, line) in enumerate(block) if line.startswith("1\t")][1:]:
                while block[start - 1][1].startswith(("#", "1-", "0.")):
                    start -= 1
                starts.append(start)
        yield from (block[start:end] for start, end in itertools.pairwise([0, *starts, len(block)]))


def _validate_rows(file: DatasetFile, rows: list[Row]) -> None:
    if rows and len(rows[0][1]) == 1 and " " in rows[0][1][0]:
        raise UserError(f"{file.path}, line {rows[0][0]}: CoNLL-U has {len(_COLUMNS)} columns, separated by tabs")
    check_column_counts(file, rows, len(_COLUMNS))
    row_ids = [cells[0].strip() for _, cells in rows]
    for (line_number, cells), row_id in zip(rows, row_ids, strict=True):
        if not _ID.fullmatch(row_id):
            raise UserError(f"{file.path}, line {line_number}: expected a word ID, not '{cells[0]}'")
        if file.with_labels and row_id.isdigit() and not cells[1]:
            raise UserError(f"{file.path}, line {line_number}: the FORM column is empty")
        if "-" in row_id and not set(row_id.split("-")) <= set(row_ids):
            raise UserError(f"{file.path}, line {line_number}: the sentence lacks a word of the range {row_id}")
