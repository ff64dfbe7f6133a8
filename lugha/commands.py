"""`lugha run` and `lugha report`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from lugha.report import ReportSettings, report
from lugha.runner import JobsFailed, dry_run, run
from lugha.study import Study, read_study
from lugha.study_variants import drop_inputs, reduce_to_trial
from lugha.workflow.availability import find_unavailable_inputs
from lugha_core.errors import UserError
from lugha_core.runs.flags import SettingsFlags, group_by_language
from lugha_core.runs.progress import log, print_table
from lugha_core.runs.results import print_results
from lugha_core.runs.units import format_bytes, format_duration


@dataclass(kw_only=True)
class RunFlags(SettingsFlags):
    texts: Annotated[list[str] | None, Parameter(name="--text")] = None
    """LANG=INPUT: files or directories of raw text."""
    tasks: Annotated[list[str] | None, Parameter(name="--task")] = None
    """A directory with train, dev and test files, one labeled file, or a built-in name such as masakhaner2/zul."""
    trusted: list[str] | None = None
    """LANG=INPUT: text known to be in the language. By default, the tasks' training text."""
    baselines: Annotated[list[str] | None, Parameter(name="--baseline")] = None
    """A model to compare with, such as xlm-r, mbert+ecws, xlm-r+laft, xlm-r+pfeiffer or lstm."""
    also_train: list[str] | None = None
    """The same task in a related language, to train on too. Without your own training labels, it is zero-shot."""
    teachers: Annotated[list[str] | None, Parameter(name="--teacher")] = None
    """A model that labels the text for the encoder to learn from, such as xlm-r, or a finished run on the task."""
    minutes: float | None = None
    """The time budget from cleaning to the first fine-tuning seed of every task; ten by default."""
    seeds: int | None = None
    """The number of fine-tuning seeds; three by default."""
    workers: int | None = None
    """The number of concurrent jobs on this machine; by default one, or one for each free GPU."""
    use_slurm: Annotated[bool, Parameter(name="--slurm")] = False
    """Run the jobs on a Slurm cluster, with the resources in the study's `slurm` section."""
    trial: bool = False
    """Run every model briefly on a sample of the data, to test the study before running it in full."""
    skip_unavailable: bool = False
    """Leave out the remote tasks, models and texts that cannot be fetched, and whatever needs them."""
    dry_run: bool = False
    """Validate the study and list its jobs with estimated time and disk space. Runs no job and uses no network."""
    output_directory: Annotated[Path | None, Parameter(name="--out")] = None
    """The output directory. For a study, runs/STUDY by default."""


def run_study(study: str | None = None, /, *, flags: RunFlags | None = None) -> None:
    """Go from raw text to an evaluated encoder and a report, or run a whole study.

    Args:
        study: A YAML file, or a preset: quickstart, zulu, visser2024, lin2025, tang-zelem, fahim2023 or
            rathnayake2022. Without one, pass --text and --task.
    """
    flags = flags or RunFlags()
    base_values: dict[str, Any] = ({"slurm": {}} if flags.use_slurm else {}) | (read_study(study) if study else {})
    texts, trusted = group_by_language(flags.texts), group_by_language(flags.trusted)
    settings = flags.build_settings(Study, base_values, texts=texts, trusted=trusted)
    if flags.output_directory is None and study is None and not flags.dry_run:
        raise UserError("--out DIR is required without a study")
    output_directory = flags.output_directory or Path("runs") / (Path(str(study)).stem + "-trial" * flags.trial)
    if flags.skip_unavailable and not flags.dry_run:
        # A trial does not read every text, so only those that it keeps are probed.
        texts = reduce_to_trial(settings).texts if flags.trial else settings.texts
        causes = find_unavailable_inputs(replace(settings, texts=texts), output_directory)
        for cause in causes.values():
            log.warning("Skipping: %s", cause)
        settings = drop_inputs(settings, causes)
    settings = reduce_to_trial(settings) if flags.trial else settings
    if flags.dry_run:
        _print_costs(dry_run(settings, output_directory))
        return
    try:
        _print_summary(run(settings, output_directory, overwrite=flags.overwrite), output_directory)
    except JobsFailed as error:
        _print_summary(error.summary, output_directory)
        raise


def run_report(
    directories: list[str], /, *, against: str | None = None, output_directory: Annotated[Path, Parameter(name="--out")]
) -> None:
    """Combine finished output directories into one report, and test the differences between their models.

    Args:
        directories: The output of any stage, or of `lugha run`, also while that is still running.
        against: The model that the others are tested against; by default, the best on dev.
        output_directory: The output directory.
    """
    _print_summary(report(ReportSettings(directories, against), output_directory), output_directory)


def _print_summary(summary: dict[str, Any], output_directory: Path) -> None:
    if summary["results"]:
        print_results(summary["results"])
    for line in (*summary["answers"], *summary["notes"]):
        print(line)
    for task, (first, *_) in summary.get("advice", {}).items():
        print(f"What will help most on {task}: {first['action']}. {first['evidence']}.")
    log.info("The report is %s", output_directory / "report.html")


def _print_costs(estimate: dict[str, Any]) -> None:
    jobs = estimate["jobs"]
    rows = []
    for job in jobs:
        duration = format_duration(job["seconds"]) if job["seconds"] else "?"
        size = format_bytes(job["bytes"]) if job["bytes"] else "?"
        rows.append((job["job"] + (" (done)" if job["done"] else ""), duration, size))
    print_table(("job", "time", "disk"), rows)
    seconds, byte_count = (sum(job[key] or 0 for job in jobs if not job["done"]) for key in ("seconds", "bytes"))
    remote_count = sum(job["seconds"] is None for job in jobs)
    print(
        f"{len(jobs)} jobs: roughly {format_duration(seconds)} on this machine's {estimate['device'].upper()}, and "
        + format_bytes(byte_count)
        + (f", without the {remote_count} whose inputs are remote." if remote_count else ".")
    )
    if estimate["has_changed"]:
        print("The output directory holds an earlier version of this study. Unaffected jobs will be kept.")
    for name in estimate["unchecked"]:
        print(f"Not checked, because it is remote: {name}")
