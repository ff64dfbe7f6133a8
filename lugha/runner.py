"""The entry functions of `lugha run`: validate a study, then run or estimate its jobs."""

import time
from pathlib import Path
from typing import Any

from lugha.report import write_report
from lugha.reporting.data import load_report_data
from lugha.study import Study
from lugha.workflow.executors.local import find_free_gpus, run_locally
from lugha.workflow.inputs import StudyInputs
from lugha.workflow.job_runner import JobRunner
from lugha.workflow.status import JobStatus, JobStatusStore
from lugha_core.errors import UserError
from lugha_core.io.hashing import hash_json
from lugha_core.runs.output_directory import Summary, find_output_damage, open_output_directory
from lugha_core.runs.settings import convert_to_dict, validate_settings

_REPORT_KEYS = ("note", "against", "classical")
_EXECUTOR_KEYS = ("workers", "slurm")
# Stored hashes lack these keys, so they count only if they are set.
_OPTIONAL_KEYS = ("teachers", "also_train")


class JobsFailed(UserError):
    """Some jobs failed. `summary` holds the results of the others."""

    def __init__(self, failures: dict[str, JobStatus], summary: Summary) -> None:
        name, status = min(failures.items(), key=lambda entry: entry[1].state != "failed")
        suffix = f" ({len(failures) - 1} more jobs failed or were skipped)" if len(failures) > 1 else ""
        super().__init__(f"{name} failed: {status.cause}{suffix}")
        self.summary = summary


def run(study: Study, output_directory: str | Path, *, overwrite: bool = False) -> Summary:
    """With `overwrite`, a changed study reruns only the jobs whose settings or inputs changed."""
    started_at = time.monotonic()
    study, run_directory = validate_settings(study), Path(output_directory)
    inputs = StudyInputs(study, run_directory)
    with open_output_directory(
        run_directory,
        "run",
        study,
        inputs.fingerprints | dict.fromkeys(_EXECUTOR_KEYS),
        sources=inputs.sources,
        overwrite=overwrite,
        extendable_keys=("seeds", "baselines", "architectures"),
        ignored_keys=_REPORT_KEYS,
    ) as output:
        if output.summary:
            return output.summary
        job_names = list(inputs.jobs)
        store = JobStatusStore.create(run_directory, _hash_study(study, inputs), job_names, study.note, study.against)
        for name in _find_damaged_jobs(inputs, store):
            store.set_status(name, JobStatus())
        # On Slurm or several GPUs, this process's device is not the one that runs the jobs.
        is_new_budget = study.is_timed and study.texts and not (run_directory / "plans").exists()
        if is_new_budget and not study.slurm and find_free_gpus()[1] <= 1:
            from lugha.workflow.costs import CostEstimator  # Imports torch.

            CostEstimator(study, inputs).check_time_budget()
        runner = JobRunner(study, run_directory, inputs.kinds, time.monotonic() - started_at)
        if study.teachers and not study.slurm:
            _log_teacher_estimates(study, inputs)
        if study.slurm:
            from lugha.workflow.executors.slurm import run_on_slurm

            run_on_slurm(inputs.jobs, runner, store, study.slurm)
        else:
            run_locally(inputs.jobs, runner, store)
        summary = write_report(load_report_data([run_directory]), run_directory)
        if failures := {name: status for name, status in store.get_statuses().items() if status.state != "done"}:
            raise JobsFailed(failures, summary)
        return output.finish(summary | {"stages": job_names})


def dry_run(study: Study, output_directory: str | Path) -> dict[str, Any]:
    """List the jobs with estimated costs, and the remote inputs that were not validated. Writes nothing."""
    from lugha.workflow.costs import CostEstimator  # Imports torch.

    study, run_directory = validate_settings(study), Path(output_directory)
    inputs = StudyInputs(study, run_directory, offline=True)
    estimator = CostEstimator(study, inputs)
    store = JobStatusStore(run_directory) if JobStatusStore.exists(run_directory) else None
    statuses = store.get_statuses() if store and store.manifest["version"] == _hash_study(study, inputs) else {}
    statuses |= dict.fromkeys(_find_damaged_jobs(inputs, store) if store and statuses else (), JobStatus())
    jobs = [
        {"job": name, "needs": job.dependencies, "done": statuses.get(name, JobStatus()).state == "done"}
        | dict(zip(("seconds", "bytes"), estimator.estimate_job_cost(job), strict=True))
        for name, job in inputs.jobs.items()
    ]
    has_changed = bool(store and not statuses)
    return {"jobs": jobs, "unchecked": inputs.unchecked, "device": estimator.device.type, "has_changed": has_changed}


def _log_teacher_estimates(study: Study, inputs: StudyInputs) -> None:
    from finetune import log_teacher_estimate  # Imports torch.

    students = {job.settings.task: job.settings for job in inputs.jobs.values() if getattr(job.settings, "teachers", 0)}
    for settings in students.values():
        for teacher in study.teachers or ():
            log_teacher_estimate(settings, teacher)


def _find_damaged_jobs(inputs: StudyInputs, store: JobStatusStore) -> set[str]:
    """The jobs that were done but have a missing or corrupt file, and the jobs that depend on them."""
    damaged: set[str] = set()
    for name, job in inputs.jobs.items():
        is_done = store.get_status(name).state == "done"
        if is_done and (damaged.intersection(job.dependencies) or find_output_damage(store.run_directory / name)):
            damaged.add(name)
    return damaged


def _hash_study(study: Study, inputs: StudyInputs) -> str:
    values = {key: value for key, value in convert_to_dict(study).items() if value or key not in _OPTIONAL_KEYS}
    return hash_json(values | inputs.fingerprints | dict.fromkeys(_EXECUTOR_KEYS + _REPORT_KEYS))
