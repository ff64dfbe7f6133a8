"""A corpus: its files, and their documents in batches of bounded size."""

import glob
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from lugha_core.corpus.annotations import Annotation, detect_annotation
from lugha_core.corpus.documents import BATCH_CHARACTERS
from lugha_core.corpus.extraction import extract_files, transcode_file
from lugha_core.corpus.extractors import ExtractorSpec, find_extractor
from lugha_core.corpus.extractors.base import CorpusFile
from lugha_core.corpus.readers import CORPUS_EXTENSIONS, get_corpus_reader
from lugha_core.corpus.sources import resolve_source, split_source_options
from lugha_core.errors import UserError
from lugha_core.io.files import get_file_extension, list_visible_entries, validate_encoding, warn_once
from lugha_core.io.hashing import hash_files
from lugha_core.runs.output_directory import is_output_directory, read_summary, require_finished

_BINARY_EXTENSIONS = (".docx", ".parquet", ".xlsx")
_MAX_LISTED_FILES = 10
_TASK_HINT = "to read the text of a task's training split, pass task:TASK"


@dataclass(frozen=True)
class Corpus:
    """One language's files. Only the output of `lugha clean` has validation files."""

    train: list[Path]
    validation: list[Path]

    @classmethod
    def from_sources(cls, sources: Sequence[str], language: str | None = None) -> "Corpus":
        """List the files, and check that each is readable and that at least one contains text.

        `language` selects the text of a multilingual file, unless its source has a `language` option.
        """
        train: list[Path] = []
        validation: list[Path] = []
        for location, options in map(split_source_options, sources):
            require_finished(path := resolve_source(location))
            if (summary := read_summary(path) or {}).get("stage") != "clean":
                train += _prepare_files(path, options.get("encoding"), options.get("language", language))
                continue
            for split, files in (("train", train), ("validation", validation)):
                shards = sorted(path.glob(f"{split}-{'[0-9]' * 5}.parquet"))
                shard_count = summary["splits"][split].get("files", 0)
                if len(shards) != shard_count:
                    raise UserError(f"{path} is corrupt: it has {len(shards)} of its {shard_count} {split} files")
                files += shards
        has_text = [next(read_text_batches([file]), None) is not None for file in train]
        if not any(has_text):
            raise UserError(f"there is no text in {', '.join(sources) or 'an empty list of inputs'}")
        return cls(train, validation)

    @property
    def files(self) -> list[Path]:
        return self.train + self.validation

    def compute_fingerprint(self) -> str:
        return hash_files(self.files)


def resolve_corpora(sources: Mapping[str, Sequence[str]]) -> dict[str, Corpus]:
    if not sources:
        raise UserError("there is no text to read; pass at least one LANG=PATH")
    return {language: Corpus.from_sources(paths, language) for language, paths in sources.items()}


def read_document_batches(files: Iterable[Path], min_bytes: int = BATCH_CHARACTERS // 2) -> Iterator[pl.DataFrame]:
    """Yield the nonblank documents, merging batches of up to `min_bytes`."""
    pending, byte_count = [], 0
    for file in files:
        for batch in get_corpus_reader(file).read(file):
            pending.append(batch.filter(pl.col("text").str.contains(r"\S")))
            byte_count += count_bytes(pending[-1]["text"])
            if byte_count > min_bytes:
                yield pl.concat(pending, rechunk=True)
                pending, byte_count = [], 0
    if byte_count:
        yield pl.concat(pending, rechunk=True)


def read_text_batches(files: Iterable[Path]) -> Iterator[pl.Series]:
    return (batch["text"] for batch in read_document_batches(files))


def count_bytes(texts: pl.Series) -> int:
    return int(texts.str.len_bytes().cast(pl.Int64).sum())


def _prepare_files(path: Path, encoding: str | None, language: str | None) -> list[Path]:
    """Return files that `read_document_batches` can read, which hold the prose of a file, a directory or a glob."""
    if encoding:
        validate_encoding(encoding)
    is_named, readable, annotated = path.is_file(), [], []
    extractors: dict[CorpusFile, ExtractorSpec] = {}
    for file in [CorpusFile(item, encoding, language, is_named) for item in _list_corpus_files(path)]:
        if extractor := find_extractor(file.path):
            extractors[file] = extractor
            continue
        get_corpus_reader(file.path)  # Rejects an unsupported format.
        annotation = detect_annotation(file.path, encoding)
        if annotation is None or (is_named and annotation is Annotation.LABELED_RECORDS):
            is_transcoded = encoding and get_file_extension(file.path) not in _BINARY_EXTENSIONS
            readable.append(transcode_file(file) if is_transcoded else file.path)
        elif is_named:
            raise UserError(f"{path} is {annotation.value}, not prose; {_TASK_HINT}")
        else:
            annotated.append(file.path)
    if annotated and not (readable or extractors):
        raise UserError(f"{path} has only annotated data, such as {annotated[0]}, and no prose; {_TASK_HINT}")
    if annotated:
        warn_once(f"Skipping annotated data: {_format_paths(annotated)}; {_TASK_HINT}")
    return [*readable, extract_files(extractors)] if extractors else readable


def _list_corpus_files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    if path.is_dir():
        files = list(_walk_directory(path))
    else:
        files = [Path(name) for name in sorted(glob.glob(str(path), recursive=True)) if Path(name).is_file()]  # noqa: PTH207
        if not files:
            raise UserError(f"{path} does not exist" + ("; no LANG= goes here" if "=" in path.parts[0] else ""))
    is_supported = {file: _is_supported(file) for file in files}
    if skipped := [file for file in files if not is_supported[file]]:
        warn_once(f"Skipping files that are not in a corpus format: {_format_paths(skipped)}")
    return [file for file in files if is_supported[file]]


def _is_supported(path: Path) -> bool:
    """The parts of a large dump have extensions such as `.xml-p1p41242`."""
    extension = get_file_extension(path)
    return extension in CORPUS_EXTENSIONS or (extension.startswith(".xml") and find_extractor(path) is not None)


def _format_paths(paths: list[Path]) -> str:
    remainder = f" and {len(paths) - _MAX_LISTED_FILES:,} more" if len(paths) > _MAX_LISTED_FILES else ""
    return ", ".join(map(str, paths[:_MAX_LISTED_FILES])) + remainder


def _walk_directory(directory: Path) -> Iterator[Path]:
    for entry in list_visible_entries(directory):
        if not entry.is_dir():
            yield entry
        elif not is_output_directory(entry):  # A run inside the corpus directory must not become its own input.
            yield from _walk_directory(entry)
