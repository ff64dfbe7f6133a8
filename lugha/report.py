"""The entry function of `lugha report`: report.html, results.csv, and each table and figure as a file."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lugha.reporting.advice import build_advice
from lugha.reporting.comparisons import compare_models
from lugha.reporting.data import ReportData, load_report_data
from lugha.reporting.error_analysis import analyze_errors
from lugha.reporting.figures import plot_pretraining_curves, plot_scores
from lugha.reporting.tables import build_tables
from lugha.reporting.writers import write_figures, write_results, write_tables
from lugha_core.errors import make_unknown_name_error
from lugha_core.io.atomic import write_text_atomic
from lugha_core.runs import units
from lugha_core.runs.output_directory import Summary, open_output_directory, require_finished
from lugha_core.runs.results import INTERVAL_NOTE, format_warnings
from lugha_core.runs.templates import render_template


@dataclass(frozen=True)
class ReportSettings:
    folders: list[str]
    against: str | None = None
    """The reference model of the significance tests; by default, the best on dev."""


def report(settings: ReportSettings, output_directory: str | Path) -> Summary:
    """Merge runs and stages into one report. It is cheap to regenerate, so an existing report is overwritten."""
    data = load_report_data(list(map(Path, settings.folders)))
    for result in data.results:
        require_finished(result["directory"] / result["predictions"])
    models = [result["model"] for result in data.results]
    if settings.against and settings.against not in models:
        raise make_unknown_name_error("model in --against", settings.against, models)
    data = replace(data, against=settings.against or data.against)
    path, inputs = Path(output_directory), {"findings": data.compute_fingerprint()}
    with open_output_directory(path, "report", settings, inputs, sources=settings.folders, overwrite=True) as output:
        return output.summary or output.finish(write_report(data, path))


def write_report(data: ReportData, output_directory: Path) -> Summary:
    comparisons = compare_models(data.results, data.against)
    tables = build_tables(data, comparisons)
    bar_charts, curves = list(map(plot_scores, comparisons)), plot_pretraining_curves(data)
    write_results(data.results, output_directory)
    write_tables(tables.values(), output_directory)
    write_figures([*bar_charts, *curves], output_directory)

    context: dict[str, Any] = {
        "data": data,
        "comparisons": comparisons,
        "tables": tables,
        "bar_charts": bar_charts,
        "curves": curves,
    }
    context["advice"] = advice = build_advice(data)
    context |= {"analyze_errors": analyze_errors, "units": units, "interval_note": INTERVAL_NOTE}
    page = render_template("lugha.reporting", "report.html.jinja", **context, warnings=format_warnings(data.results))
    write_text_atomic(output_directory / "report.html", page)
    return {
        "notes": data.notes,
        "answers": [f"{item.task}: {item.format_conclusion()}" for item in comparisons if item.top_two_test],
        "advice": {task: [item.to_dict() for item in items] for task, items in advice.items()},
        "comparisons": [test.to_dict(comparison.task) for comparison in comparisons for test in comparison.tests],
        "results": list(map(_abridge_result, data.results)),
    }


def _abridge_result(result: Summary) -> Summary:
    omitted_keys = ("directory", "inputs", "versions", "other_tasks", "references")
    seeds = {"seeds": [seed["seed"] for seed in result["seeds"]]}
    return {key: value for key, value in result.items() if key not in omitted_keys} | seeds
