"""Runs the cleaning steps over batches of documents.

Formatters and filters run in parallel. Deduplication runs in input order, so the thread count cannot affect the output.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import polars as pl

from cleaning.dedup import BaseDeduplicator, SortedHashSet
from cleaning.filters.base import BaseFilter, Unit
from cleaning.filters.url import extract_hosts
from cleaning.formatters import FORMATTERS
from cleaning.inputs import CleaningInputs
from cleaning.registry import STEPS_BY_RECIPE, resolve_step_names
from cleaning.stats import PipelineStats, count_bytes_by_host, count_text_bytes
from lugha_core.text.normalization import build_match_keys
from lugha_core.text.segmentation import split_sentences

_MAX_MATCH_LENGTH = 100  # In key characters. It must exceed the shingle length of `ContaminationMatcher`.

type _FilteredBatch = tuple[pl.DataFrame, dict[str, pl.DataFrame], PipelineStats]


class Pipeline:
    def __init__(self, inputs: CleaningInputs) -> None:
        names = resolve_step_names(inputs.settings)
        steps = {name: step for name, step in STEPS_BY_RECIPE[inputs.settings.recipe].items() if name in names}
        self._formatters = {name: formatter for name, formatter in FORMATTERS.items() if name in names}
        filters = {name: step(inputs) for name, step in steps.items() if issubclass(step, BaseFilter)}
        self._filters = {name: step for name, step in filters.items() if step.is_active}
        self._deduplicators = {name: step() for name, step in steps.items() if issubclass(step, BaseDeduplicator)}
        self._seen_hashes = {name: SortedHashSet() for name in self._deduplicators}
        self._needs_sentences = self._deduplicators or any(step.unit == "sentence" for step in self._filters.values())
        self.stats = PipelineStats()
        self.stats.removed.update(dict.fromkeys(names, 0))

    def clean_batches(self, batches: Iterable[pl.DataFrame], thread_count: int) -> Iterator[pl.Series]:
        with ThreadPoolExecutor(thread_count) as pool:
            pending: deque[Future[_FilteredBatch]] = deque()
            for documents in batches:
                pending.append(pool.submit(self._filter_batch, documents))
                if len(pending) > thread_count:
                    yield self._deduplicate_batch(pending.popleft().result())
            for future in pending:
                yield self._deduplicate_batch(future.result())

    def _filter_batch(self, documents: pl.DataFrame) -> _FilteredBatch:
        rows = documents.select("text", extract_hosts(documents["url"])).with_row_index("document")
        stats = PipelineStats(bytes_in=count_text_bytes(rows["text"]), host_bytes_in=count_bytes_by_host(rows))
        rows = self._apply_filters("document", rows, stats)
        for name, formatter in self._formatters.items():
            before, after = rows["text"], formatter(rows["text"])
            changed = before != after
            stats.removed[name] += count_text_bytes(before.filter(changed)) - count_text_bytes(after.filter(changed))
            rows = rows.with_columns(text=after)

        rows = rows.with_columns(pl.col("text").str.split("\n")).explode("text").filter(pl.col("text") != "")
        lines = rows.with_row_index("line")
        rows = self._apply_filters("line", lines, stats)
        if not self._needs_sentences or rows.is_empty():
            return rows, {}, stats
        rows = self._filter_sentences(lines, rows, stats).with_columns(key_hash=pl.col("key").hash())
        signatures = {name: step.compute_signatures(rows) for name, step in self._deduplicators.items()}
        return rows.drop("key"), signatures, stats

    def _filter_sentences(self, lines: pl.DataFrame, kept_lines: pl.DataFrame, stats: PipelineStats) -> pl.DataFrame:
        """Split `kept_lines` into sentences, and filter those.

        A match may span lines, so dropping a line can break one or create one: filters see the text before and after.
        """
        filters = {name: step for name, step in self._filters.items() if step.unit == "sentence"}
        rows = lines if filters else kept_lines
        rows = rows.with_columns(split_sentences(rows["text"])).explode("text").filter(pl.col("text") != "")
        rows = rows.with_columns(key=build_match_keys(rows["text"])).with_row_index("sentence")
        is_kept = rows["line"].is_in(kept_lines["line"].implode()).to_numpy()
        for name, step in filters.items():
            drop_mask = step.compute_drop_mask(rows) & is_kept
            if (is_affected := _find_rows_near_gaps(rows["key"], is_kept)).any():
                drop_mask[is_affected] |= step.compute_drop_mask(rows.filter(is_affected))
            stats.record_removal(name, rows["text"].filter(drop_mask))
            is_kept = is_kept & ~drop_mask
        return rows.filter(is_kept)

    def _apply_filters(self, unit: Unit, rows: pl.DataFrame, stats: PipelineStats) -> pl.DataFrame:
        for name, step in self._filters.items():
            if step.unit == unit and len(rows):
                rows = _drop_rows(rows, pl.Series(step.compute_drop_mask(rows)), name, stats)
        return rows

    def _deduplicate_batch(self, batch: _FilteredBatch) -> pl.Series:
        rows, signatures_by_step, stats = batch
        for name, signatures in signatures_by_step.items():
            step = self._deduplicators[name]
            is_kept = np.isin(signatures["sentence"].to_numpy(), rows["sentence"].to_numpy(), kind="table")
            signatures = signatures.filter(is_kept)
            is_seen = self._seen_hashes[name].add(signatures["hash"].to_numpy(), signatures[step.unit].to_numpy())
            units = signatures.with_columns(seen=is_seen).group_by(step.unit).agg(pl.mean("seen"), pl.len())
            duplicates = units.filter(pl.col("seen") > 0.5, pl.col("len") >= step.min_signature_count)[step.unit]
            rows = _drop_rows(rows, rows[step.unit].is_in(duplicates.implode()), name, stats)

        stats.bytes_out = count_text_bytes(rows["text"])
        stats.host_bytes_out = count_bytes_by_host(rows)
        self.stats.merge(stats)
        if "sentence" in rows:
            rows = _join_rows(rows, ["document", "line"], "")
        return _join_rows(rows, ["document"], "\n")["text"]


def _find_rows_near_gaps(keys: pl.Series, is_kept: np.ndarray) -> np.ndarray:
    """A mask of the kept rows that a match across a dropped row could overlap."""
    lengths = keys.str.len_chars().to_numpy().astype(np.int64) * is_kept
    ends = np.cumsum(lengths)
    gaps, starts = ends[~is_kept], ends - lengths
    return is_kept & (
        np.searchsorted(gaps, starts - _MAX_MATCH_LENGTH) < np.searchsorted(gaps, ends + _MAX_MATCH_LENGTH)
    )


def _drop_rows(rows: pl.DataFrame, drop_mask: pl.Series, step_name: str, stats: PipelineStats) -> pl.DataFrame:
    stats.record_removal(step_name, rows["text"].filter(drop_mask))
    return rows.filter(~drop_mask)


def _join_rows(rows: pl.DataFrame, keys: list[str], separator: str) -> pl.DataFrame:
    return rows.group_by(keys, maintain_order=True).agg("text").with_columns(pl.col("text").list.join(separator))
