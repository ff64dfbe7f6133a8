"""The resolved inputs of a cleaning run."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any, Self

import polars as pl

from cleaning.settings import CleanSettings
from lugha_core.corpus.dataset import Corpus, read_document_batches, read_text_batches
from lugha_core.corpus.sampling import sample_documents
from lugha_core.datasets.loading import load_held_out_examples, load_task_dataset
from lugha_core.io.files import open_text
from lugha_core.io.hashing import hash_json
from lugha_core.tasks.detokenization import detokenize_examples
from lugha_core.tasks.example import Example, collect_texts
from lugha_core.text.unspaced import find_unspaced_texts

_SAMPLE_BYTES = 2_000_000
# Each batch has a fixed cost of several hundred calls to polars.
_MIN_BATCH_BYTES, _MAX_CACHED_BATCH_COUNT = 4_000_000, 16


@dataclass(frozen=True)
class CleaningInputs:
    settings: CleanSettings
    corpus: Corpus
    trusted: Corpus | None
    trusted_examples: list[Example]
    counter_examples: list[Corpus]
    held_out: pl.Series
    """The dev and test texts of the excluded tasks."""
    blocked_hosts: list[str]

    @classmethod
    def from_settings(cls, settings: CleanSettings) -> Self:
        trusted_examples = [example for name in settings.trusted_tasks for example in load_task_dataset(name).train]
        return cls(
            settings,
            trusted_examples=trusted_examples,
            held_out=collect_texts([example for name in settings.exclude for example in load_held_out_examples(name)]),
            blocked_hosts=sorted({host for name in settings.block_lists for host in _read_block_list(Path(name))}),
            trusted=Corpus.from_sources(settings.trusted, settings.language) if settings.trusted else None,
            counter_examples=[Corpus.from_sources([source]) for source in settings.counter_examples],
            corpus=Corpus.from_sources(settings.inputs, settings.language),
        )

    def compute_fingerprints(self) -> dict[str, Any]:
        return {
            "inputs": self.corpus.compute_fingerprint(),
            "trusted": self.trusted and self.trusted.compute_fingerprint(),
            "trusted_tasks": hash_json([example.text for example in self.trusted_examples]),
            "counter_examples": [corpus.compute_fingerprint() for corpus in self.counter_examples],
            "exclude": hash_json(self.held_out.to_list()),
            "block_lists": hash_json(self.blocked_hosts),
            "language": None,  # The fingerprints cover the text that it selects.
        }

    def read_document_batches(self) -> Iterable[pl.DataFrame]:
        """The corpus. A small one stays in memory, because it is read for a sample and again to be cleaned."""
        return self._cached_batches or read_document_batches(self.corpus.files, _MIN_BATCH_BYTES)

    @cached_property
    def _cached_batches(self) -> list[pl.DataFrame] | None:
        batches = list(islice(read_document_batches(self.corpus.files, _MIN_BATCH_BYTES), _MAX_CACHED_BATCH_COUNT + 1))
        return batches if len(batches) <= _MAX_CACHED_BATCH_COUNT else None

    def sample_input_text(self) -> pl.Series:
        return sample_documents((batch["text"] for batch in self.read_document_batches()), _SAMPLE_BYTES)

    def sample_trusted_text(self) -> pl.Series:
        files = self.trusted.files if self.trusted else []
        return sample_documents(
            chain([_restore_raw_texts(self.trusted_examples)], read_text_batches(files)), _SAMPLE_BYTES
        )


def sample_corpus(corpus: Corpus) -> pl.Series:
    return sample_documents(read_text_batches(corpus.files), _SAMPLE_BYTES)


def _restore_raw_texts(examples: list[Example]) -> pl.Series:
    """In a script without spaces, words that are joined by spaces do not resemble the corpus."""
    texts = collect_texts(examples)
    indices = [index for index in find_unspaced_texts(texts).arg_true() if examples[index].words]
    restored = [text for text, _ in detokenize_examples([examples[index] for index in indices])]
    return texts.scatter(indices, restored) if indices else texts


def _read_block_list(path: Path) -> list[str]:
    """Take the last field of each line, which also parses a hosts file. `#` starts a comment."""
    with open_text(path) as file:
        return [fields[-1].lower().removeprefix("*.") for line in file if (fields := line.partition("#")[0].split())]
