"""The report's tables, as plain text cells."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from lugha.reporting.comparisons import TaskComparison
from lugha.reporting.data import ReportData
from lugha.reporting.published import find_published_results
from lugha_core.runs.results import (
    NOTABLE_UNKNOWN_RATE,
    build_result_table,
    format_mean_and_deviation,
    format_size_and_speed,
    format_zero_shot_mark,
    get_split_name,
)
from lugha_core.runs.units import format_bytes, format_count, format_duration


@dataclass(frozen=True)
class ReportTable:
    name: str
    header: Sequence[str]
    rows: list[list[str]]
    text_column_count: int
    """The remaining columns are numeric."""


def _make_table(name: str, text_column_count: int, header: Sequence[str], rows: Iterable[Iterable]) -> ReportTable:
    return ReportTable(name, header, [[str(cell) for cell in row] for row in rows], text_column_count)


def build_tables(data: ReportData, comparisons: list[TaskComparison]) -> dict[str, ReportTable]:
    tables = [
        _build_overview_table(data, comparisons),
        _make_table("scores", 3, *build_result_table(data.results)),
        _build_teacher_table(data),
        _build_comparison_table(comparisons),
        _build_published_table(comparisons),
        _build_cost_table(data),
        _build_task_table(comparisons),
        _build_pretraining_table(data),
        _build_vocabulary_table(data),
        _build_task_fertility_table(data),
        _build_added_words_table(data),
        _build_cleaning_table(data),
        _build_disputed_label_table(data),
    ]
    return {table.name: table for table in tables if table.rows}


def _build_overview_table(data: ReportData, comparisons: list[TaskComparison]) -> ReportTable:
    """A column for each task's primary metric, and for each other metric that has a published score."""
    cells: dict[str, dict[str, str]] = {result["model"]: {} for result in data.results}
    columns = []
    for comparison in comparisons:
        published = find_published_results(comparison.results[0])
        for metric in dict.fromkeys([comparison.results[0]["metric"], *(entry.metric for entry in published)]):
            columns.append(column := f"{comparison.task} ({metric})")
            for result in comparison.results:
                cells[result["model"]][column] = format_mean_and_deviation(result["test"][metric])
                cells[result["model"]][column] += format_zero_shot_mark(result)
                if (result["unknown_rate"] or 0) >= NOTABLE_UNKNOWN_RATE:
                    cells[result["model"]][column] += f" ({result['unknown_rate']:.0%} unknown tokens)"
            for entry in (entry for entry in published if entry.metric == metric):
                score = format_mean_and_deviation({"mean": entry.score, "deviation": entry.deviation})
                cells.setdefault(f"{entry.model} (published: {entry.source})", {})[column] = score
    rows = ([model, *(row.get(column, "") for column in columns)] for model, row in cells.items())
    return _make_table("overview", 1, ["model", *columns], rows)


def _build_teacher_table(data: ReportData) -> ReportTable:
    """For each task: the teachers, the students, and the students without a teacher."""
    teachers, controls = (
        [item for item in data.results if item.get("role") == role] for role in ("teacher", "control")
    )
    students = [result for result in data.results if result.get("references")]
    rows = (
        (
            result["task"],
            result["model"] + format_zero_shot_mark(result),
            *(format_mean_and_deviation(result[split][result["metric"]]) for split in ("dev", "test")),
            *format_size_and_speed(result),
        )
        for result in sorted(teachers + students + controls, key=lambda result: result["task"])
    )
    return _make_table("teachers", 2, ("task", "model", "dev", "test", "parameters", "examples per second"), rows)


def _build_comparison_table(comparisons: list[TaskComparison]) -> ReportTable:
    header = ("task", "model", "against", "verdict", "points", "95% interval", "corrected p")
    rows = (
        (
            comparison.task,
            test.model["model"],
            test.reference["model"],
            test.verdict,
            f"{100 * test.difference.value:+.1f}",
            "({:+.1f} to {:+.1f})".format(*(100 * end for end in test.interval)),
            f"{test.corrected_p:.3f}" if test.corrected_p >= 0.001 else "<0.001",
        )
        for comparison in comparisons
        for test in comparison.tests
    )
    return _make_table("comparisons", 4, header, rows)


def _build_published_table(comparisons: list[TaskComparison]) -> ReportTable:
    rows = (
        (comparison.task, entry.model, entry.source, entry.metric, entry.details, f"{entry.score:.3f}")
        for comparison in comparisons
        for entry in find_published_results(comparison.results[0])
    )
    return _make_table("published", 5, ("task", "model", "source", "metric", "details", "published score"), rows)


def _build_cost_table(data: ReportData) -> ReportTable:
    header = ("task", "model", "parameters", "trainable", "training time per seed", "examples per second")
    rows = (
        (
            result["task"],
            result["model"],
            format_count(result["parameters"]),
            format_count(result["trainable_parameters"]),
            format_duration(result["train_seconds"] / len(result["seeds"])),
            f"{result['examples_per_second']:,.0f}",
        )
        for result in sorted(data.results, key=lambda result: result["task"])
    )
    return _make_table("costs", 2, header, rows)


def _build_task_table(comparisons: list[TaskComparison]) -> ReportTable:
    """A row for each distinct training split of a task."""
    models = defaultdict(list)
    for result in (result for comparison in comparisons for result in comparison.results):
        counts = [result["examples"][split] for split in ("train", "dev", "test")]
        counts += [result["test_examples_in_train"], result.get("dropped_train_examples", 0)]
        cells = (result["task"], result["kind"], result["licence"] or "", get_split_name(result))
        models[*cells, *(f"{count:,}" for count in counts)].append(result["model"])
    row_counts = Counter(task for task, *_ in models)
    rows = (
        (task, kind, license_name, split + (f" ({', '.join(names)})" if row_counts[task] > 1 else ""), *sizes)
        for (task, kind, license_name, split, *sizes), names in models.items()
    )
    count_titles = ("train", "dev", "test", "test also in train", "copies dropped")
    return _make_table("tasks", 4, ("task", "kind", "licence", "training split", *count_titles), rows)


def _build_pretraining_table(data: ReportData) -> ReportTable:
    header = ("encoder", "model", "languages", "text", "words", "vocabulary", "parameters", "tokens seen", "time")
    rows = (
        (
            run["title"],
            run["model"],
            " ".join(run["languages"]),
            format_bytes(sum(language["bytes"] for language in run["languages"].values())),
            format_count(sum(language["words"] for language in run["languages"].values())),
            f"{run['vocab_size']:,}",
            format_count(run["parameters"]),
            format_count(run["tokens"]),
            format_duration(run["train_seconds"]),
        )
        for run in data.get_summaries("pretrain")
    )
    return _make_table("pretraining", 3, header, rows)


def _build_vocabulary_table(data: ReportData) -> ReportTable:
    rows = (
        (run["title"], name, f"{run['vocab_size']:,}", f"{text['fertility']:.2f}", f"{text['unknown_rate']:.3%}")
        for run in data.get_summaries("tokenizer")
        for name, text in run["languages"].items()
    )
    return _make_table("vocabularies", 2, ("vocabulary", "language", "size", "tokens per word", "unknown rate"), rows)


def _build_task_fertility_table(data: ReportData) -> ReportTable:
    rows = (
        (result["task"], result["model"], f"{stats['pieces_per_word']:.2f}", f"{stats['unknown_rate']:.3%}")
        for result in sorted(data.results, key=lambda result: result["task"])
        if (stats := result["seeds"][0].get("splitting"))
    )
    return _make_table("task-splitting", 2, ("task", "model", "tokens per word", "unknown rate"), rows)


def _build_added_words_table(data: ReportData) -> ReportTable:
    runs = [(run["title"], f"{run['model']}+{run['method']}", run) for run in data.get_summaries("augment")]
    runs += [
        (result["task"], result["model"] + ("" if fold == "all" else f" ({fold})"), stats)
        for result in data.results
        for fold, stats in result["seeds"][0].get("added_words", {}).items()
    ]
    rows = (
        (title, model, stats["words"], *(f"{stats[key]['word_subword_ratio']:.3f}" for key in ("before", "after")))
        for title, model, stats in runs
    )
    return _make_table("added-words", 2, ("for", "model", "words", "words per token before", "after"), rows)


def _build_cleaning_table(data: ReportData) -> ReportTable:
    runs = data.get_summaries("clean")
    steps = list(dict.fromkeys(step for run in runs for step, removed in run["removed"].items() if removed))
    rows = [
        ["original", *(format_bytes(run["bytes_in"]) for run in runs)],
        *([f"removed: {step}", *(format_bytes(run["removed"].get(step, 0)) for run in runs)] for step in steps),
        ["cleaned", *(format_bytes(run["bytes_out"]) for run in runs)],
    ]
    return _make_table("cleaning", 1, ["text", *(run["title"] for run in runs)], rows if runs else [])


def _build_disputed_label_table(data: ReportData) -> ReportTable:
    rows = (
        (*(dispute[key] for key in ("location", "text", "gold", "predicted")), f"{dispute['probability']:.3f}")
        for run in data.get_summaries("diagnosis")
        for dispute in run.get("disputed_labels", [])
    )
    return _make_table("disputed-labels", 4, ("file and line", "text", "gold label", "predicted", "probability"), rows)
