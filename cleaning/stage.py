"""The entry function of `lugha clean`."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from cleaning.inputs import CleaningInputs
from cleaning.language_id.coverage import MIN_COVERAGE, measure_text_coverage
from cleaning.pipeline import Pipeline
from cleaning.registry import resolve_step_names
from cleaning.settings import CleanSettings
from cleaning.stats import PipelineStats
from lugha_core.corpus.dataset import Corpus, count_bytes
from lugha_core.corpus.sampling import split_train_validation
from lugha_core.datasets.source import TaskSource
from lugha_core.errors import UserError
from lugha_core.io.atomic import add_files_atomic
from lugha_core.runs.output_directory import Summary, count_usable_cores, open_output_directory
from lugha_core.runs.progress import log, progress_bar
from lugha_core.runs.settings import validate_settings

_SHARD_BYTES = 32_000_000
_MAX_THREAD_COUNT = 16
_MIN_SECOND_LANGUAGE_FRACTION = 0.05


def validate_clean_settings(settings: CleanSettings) -> CleanSettings:
    """Check types, ranges and step names without reading any input."""
    settings = validate_settings(settings)
    resolve_step_names(settings)
    return settings


def clean(settings: CleanSettings, output_directory: str | Path, *, overwrite: bool = False) -> Summary:
    """Filter and deduplicate text, remove the excluded tasks' dev and test text, and hold out validation documents."""
    settings = validate_clean_settings(settings)
    inputs = CleaningInputs.from_settings(settings)
    sources = [*settings.inputs, *settings.trusted, *settings.counter_examples, *settings.block_lists]
    with open_output_directory(
        Path(output_directory),
        "clean",
        settings,
        inputs.compute_fingerprints(),
        sources=sources + [TaskSource.parse(task).location for task in settings.exclude],
        overwrite=overwrite,
    ) as output:
        if output.summary:
            return output.summary
        log.info("Cleaning %s", ", ".join(settings.inputs))
        pipeline = Pipeline(inputs)
        # Another program must never read some of the shards as if they were the whole corpus.
        with add_files_atomic(output.path) as staging_directory:
            splits = _write_shards(split_train_validation(_run_pipeline(pipeline, inputs)), staging_directory)
            _check_task_language(pipeline.stats, inputs, Corpus(sorted(staging_directory.glob("*.parquet")), []))
        excluded_tasks = ["/".join(Path(name).parts[-2:]) for name in settings.exclude]
        return output.finish(pipeline.stats.build_summary() | {"splits": splits, "excluded_tasks": excluded_tasks})


def _run_pipeline(pipeline: Pipeline, inputs: CleaningInputs) -> Iterator[pl.Series]:
    thread_count = min(count_usable_cores(), _MAX_THREAD_COUNT)
    with progress_bar("Cleaning") as update_progress:
        for documents in pipeline.clean_batches(inputs.read_document_batches(), thread_count):
            update_progress(None, f"{pipeline.stats.bytes_in / 1e6:,.0f} MB read")
            yield documents
    _check_retained_text(pipeline.stats, inputs.settings.max_foreign_share)


def _check_retained_text(stats: PipelineStats, max_foreign_fraction: float) -> None:
    if (fraction := stats.removed["other_language"] / stats.bytes_in) > max_foreign_fraction:
        samples = "; ".join(repr(sample[:70]) for sample in stats.samples["other_language"][:4])
        raise UserError(
            f"{fraction:.0%} of the corpus is unlike the trusted text, such as {samples}. Pass --trusted text in the "
            "corpus's language; or, to remove those lines, set the cleaning setting max_foreign_share=1"
        )
    if not stats.bytes_out:
        causes = ", ".join(f"{step_name} {size} bytes" for step_name, size in stats.removed.items() if size)
        raise UserError(f"cleaning left no text (removed: {causes}); is the trusted text in the corpus's language?")


def _check_task_language(stats: PipelineStats, inputs: CleaningInputs, cleaned: Corpus) -> None:
    """With no text to name the target language, the filter keeps the dominant one, which may not be the tasks'."""
    settings, fraction = inputs.settings, stats.removed["other_language"] / stats.bytes_in
    has_target = settings.trusted or settings.trusted_tasks or settings.counter_examples
    if has_target or not settings.exclude or fraction < _MIN_SECOND_LANGUAGE_FRACTION:
        return
    before, after = (measure_text_coverage(corpus, inputs.held_out) for corpus in (inputs.corpus, cleaned))
    if after < MIN_COVERAGE and before > 2 * MIN_COVERAGE:
        raise UserError(
            f"the language filter kept the corpus's dominant language and removed that of {settings.exclude[0]} "
            f"({fraction:.0%} of the text); name the language to keep, as in --trusted task:{settings.exclude[0]}"
        )


def _write_shards(batches: Iterator[tuple[str, pl.Series]], directory: Path) -> dict[str, Counter[str]]:
    sizes: dict[str, Counter[str]] = {"train": Counter(), "validation": Counter()}
    buffers = {split: pl.Series("text", [], pl.String) for split in sizes}

    def flush_buffer(split: str) -> None:
        if len(documents := buffers[split]):
            path = directory / f"{split}-{sizes[split]['files']:05d}.parquet"
            documents.to_frame().write_parquet(path, compression="snappy")
            sizes[split].update(files=1, documents=len(documents), bytes=count_bytes(documents))
            buffers[split] = documents.clear()

    for split, documents in batches:
        buffers[split].append(documents)
        if count_bytes(buffers[split]) > _SHARD_BYTES:
            flush_buffer(split)
    for split in sizes:
        flush_buffer(split)
    return sizes
