"""The registry of corpus formats that are read directly. Those that are slow to parse are in `extractors`."""

import statistics
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from lugha_core.corpus.extractors import EXTRACTOR_BY_EXTENSION, find_extractor
from lugha_core.corpus.readers import records, text
from lugha_core.datasets.columns import has_plain_text_columns
from lugha_core.datasets.readers import DATASET_EXTENSIONS
from lugha_core.errors import UserError
from lugha_core.io.files import ReaderSpec, get_file_extension, read_line_sample
from lugha_core.io.records import read_json_table, read_parquet_table

# A directory is searched for `extensions`; `detect` applies only to a file that is named explicitly.
# In a corpus directory, a table is more likely a task or an index, so "dataset" has no extensions.
READERS: dict[str, ReaderSpec[Path, Iterator[pl.DataFrame]]] = {
    "json": ReaderSpec((".jsonl", ".json"), None, records.read_json),
    "parquet": ReaderSpec((".parquet",), None, records.read_parquet),
    "docx": ReaderSpec((".docx",), None, text.read_docx),
    "text": ReaderSpec((".txt",), text.has_unknown_extension, text.read_plain_text),
    "dataset": ReaderSpec((), lambda path: get_file_extension(path) in DATASET_EXTENSIONS, records.read_dataset_texts),
}
CORPUS_EXTENSIONS = sorted([*EXTRACTOR_BY_EXTENSION, *(item for spec in READERS.values() for item in spec.extensions)])
_MAX_CONLL_COLUMNS = 4


def get_corpus_reader(path: Path) -> ReaderSpec[Path, Iterator[pl.DataFrame]]:
    extension = get_file_extension(path)
    if spec := next((spec for spec in READERS.values() if spec.accepts_file(path, extension)), None):
        return spec
    raise UserError(f"{path}: cannot read {extension} as a corpus; convert it to {', '.join(CORPUS_EXTENSIONS)}")


def is_plain_text_file(path: Path) -> bool:
    """Whether the file is clearly a corpus, and not even a malformed labeled dataset."""
    if find_extractor(path):
        return True
    if (spec := get_corpus_reader(path)) is READERS["text"]:
        lines = read_line_sample(path)
        if sum("\t" in line for line in lines) > len(lines) / 2:
            return False
        return not lines or statistics.median(len(line.split()) for line in lines) > _MAX_CONLL_COLUMNS
    if spec in (READERS["json"], READERS["parquet"]):
        table = read_json_table(path) if spec is READERS["json"] else read_parquet_table(path)
        return has_plain_text_columns(table.column_names)
    return get_file_extension(path) not in DATASET_EXTENSIONS
