"""Whether prediction input is a dataset or raw text, from a sample of its lines."""

import csv
import itertools
import re
import statistics
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from lugha_core.datasets.columns import get_header_names
from lugha_core.datasets.readers import DATASET_EXTENSIONS, READERS
from lugha_core.datasets.readers.conllu import has_conllu_layout
from lugha_core.datasets.readers.webanno import FORMAT_PREFIX
from lugha_core.datasets.source import TaskSource
from lugha_core.io.delimited import DELIMITERS
from lugha_core.io.files import SAMPLE_LINE_COUNT, get_file_extension, open_text
from lugha_core.io.tables import normalize_column_name

_MIN_ROW_FRACTION = 0.9
_MAX_WORD_LENGTH = 15
_MIN_ROWS_PER_TAG = 3
_MAX_SAMPLE_CHARACTERS = 1 << 20


def is_annotated_file(path: Path, is_word_level: bool, labels: Collection[str], encoding: str | None = None) -> bool:
    """Whether prediction input has the layout of a dataset with these `labels`, rather than one text per line."""
    extension = get_file_extension(path)
    if extension in DATASET_EXTENSIONS.difference(READERS["delimited"].extensions):
        return True
    sample = _read_sample(path, encoding)
    if not (lines := list(filter(None, sample))):
        return False
    if lines[0].startswith(FORMAT_PREFIX) or _is_table(lines, extension in (".csv", ".tsv")):
        return True
    if has_conllu_layout(lines) or (is_word_level and (_is_word_per_line(sample) or _has_tag_column(sample))):
        return True
    rows = [[cell.strip(' "') for cell in re.split(f"[{DELIMITERS}]", line.strip(DELIMITERS))] for line in lines]
    if is_word_level:
        rows = [row if row[1:] and " " not in line else line.split() for line, row in zip(lines, rows, strict=True)]
    return sum(len(row) > 1 and (row[0] in labels or row[-1] in labels) for row in rows) > len(rows) / 2


def _read_sample(path: Path, encoding: str | None) -> list[str]:
    """Stripped lines, of which only the inner ones may be blank."""
    with open_text(path, encoding) as file:
        lines = file.readlines(_MAX_SAMPLE_CHARACTERS)[:SAMPLE_LINE_COUNT]
    return "\n".join(line[:_MAX_SAMPLE_CHARACTERS].strip() for line in lines).strip().split("\n")


def _select_regular_rows(rows: list[list[str]]) -> list[list[str]]:
    """The rows with the most frequent column count, or none unless nearly all have that count of several."""
    ((column_count, row_count),) = Counter(map(len, rows)).most_common(1)
    is_regular = column_count > 1 and row_count >= _MIN_ROW_FRACTION * len(rows)
    return [row for row in rows if is_regular and len(row) == column_count]


def _is_table(lines: list[str], has_table_extension: bool) -> bool:
    header_names = get_header_names(TaskSource(""))
    csv.field_size_limit(2**31 - 1)
    for delimiter in DELIMITERS:
        rows = list(csv.reader(lines, delimiter=delimiter))
        for row in rows[:5]:
            names = set(map(normalize_column_name, row)) & header_names
            if len(names) > 1 or (names and has_table_extension and not _contains_prose(row)):
                return True
        # In prose, a space follows punctuation.
        is_regular = (rows := _select_regular_rows(rows)) and not any(row[1].startswith(" ") for row in rows)
        if is_regular and (has_table_extension or not header_names.isdisjoint(map(normalize_column_name, rows[0]))):
            return True
    return False


def _contains_prose(row: list[str]) -> bool:
    word_count = max(len(cell.split()) for cell in row)
    return word_count > (1 if any(cell.startswith(" ") for cell in row) else 2)


def _count_blocks(sample: list[str]) -> int:
    return sum(is_text for is_text, _ in itertools.groupby(sample, bool))


def _has_tag_column(sample: list[str]) -> bool:
    """Sentences of one word per line, with tags that need not be the model's."""
    rows = _select_regular_rows([line.split() for line in sample if line])
    words, tags = ({row[index] for row in rows} for index in (0, -1))
    has_few_tags = len(tags) < len(words) and _MIN_ROWS_PER_TAG * len(tags) <= len(rows)
    return has_few_tags and 1 < _count_blocks(sample) < len(rows) / 2


def _is_word_per_line(sample: list[str]) -> bool:
    """Sentences of one word per line. In a script without spaces, a line of prose is longer than a word."""
    lines = list(filter(None, sample))
    block_count = _count_blocks(sample)
    has_words = all(len(line.split()) == 1 for line in lines) and statistics.median(map(len, lines)) <= _MAX_WORD_LENGTH
    has_sentence_ends = block_count > 1 or not any(map(str.isalnum, lines[-1]))
    return has_words and has_sentence_ends and len(lines) > block_count
