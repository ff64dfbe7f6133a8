"""The input of a report: the summaries of finished stages, and the statuses of unfinished jobs."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from lugha.workflow.status import JobStatus, JobStatusStore
from lugha_core.errors import UserError
from lugha_core.io.hashing import hash_json
from lugha_core.runs.output_directory import Summary, read_summary
from lugha_core.runs.results import flatten_results, get_unknown_rate

# Increases when the same results give other conclusions, so that `lugha report` replaces an earlier report.
_REPORT_REVISION = 3


@dataclass(frozen=True)
class ReportData:
    summaries: list[Summary]
    """Each has the additional keys `directory` and `title`."""
    results: list[Summary]
    """One per model and task."""
    unfinished: dict[str, JobStatus]
    notes: list[str]
    against: str | None

    def get_summaries(self, stage: str) -> list[Summary]:
        return [summary for summary in self.summaries if summary["stage"] == stage]

    def compute_fingerprint(self) -> str:
        durations = [summary["seconds"] for summary in self.summaries]
        return hash_json([_REPORT_REVISION, durations, self.unfinished, self.notes])


def load_report_data(directories: list[Path]) -> ReportData:
    stores = [JobStatusStore(directory) for directory in directories if JobStatusStore.exists(directory)]
    finished, unfinished = [], {}
    for store in stores:
        for job, status in store.get_statuses().items():
            if status.state == "done":
                finished.append(store.run_directory / job)
            else:
                unfinished[job if len(stores) == 1 else f"{store.run_directory.name}/{job}"] = status
    finished += [directory for directory in directories if not JobStatusStore.exists(directory)]
    paths = {directory.resolve(): directory for directory in finished}
    summaries = [
        _read_stage_summary(directory) | {"directory": path, "title": _find_unique_suffix(path, list(paths))}
        for path, directory in paths.items()
    ]
    results = [
        result | {"directory": summary["directory"], "unknown_rate": get_unknown_rate(result)}
        for summary in summaries
        if summary["stage"] in ("finetune", "ensemble")
        for result in flatten_results([summary])
    ]
    results = _drop_repeated_references(results)
    _disambiguate_names(results)
    notes = list(dict.fromkeys(store.manifest["note"] for store in stores if store.manifest["note"]))
    return ReportData(summaries, results, unfinished, notes, stores[0].manifest["against"] if stores else None)


def _read_stage_summary(directory: Path) -> Summary:
    if not (summary := read_summary(directory)):
        raise UserError(f"{directory} is not the finished output of a lugha command")
    if summary["stage"] == "report":
        raise UserError(f"{directory} is a report; pass the directories that it was built from")
    return summary


def _drop_repeated_references(results: list[Summary]) -> list[Summary]:
    """A student holds a copy of its teacher's result, which replaces the original and any other student's copy."""
    keys = [hash_json(result["seeds"]) for result in results]
    references = {key: result for key, result in zip(keys, results, strict=True) if "role" in result}
    return [result for key, result in zip(keys, results, strict=True) if references.get(key, result) is result]


def _disambiguate_names(results: list[Summary]) -> None:
    """Rename different tasks of the same name, and different runs of one model on one task."""
    task_names: dict[str, str] = {}
    groups = defaultdict(list)
    for result in results:
        name = result["task"]
        count = sum(other.partition(" #")[0] == name for other in task_names.values())
        result["task"] = task_names.setdefault(result["task_fingerprint"], f"{name} #{count + 1}" if count else name)
        groups[result["model"], result["task"]].append(result)
    for group in groups.values():
        common_parts = set.intersection(*(set(result["directory"].parts) for result in group))
        for result in group if len(group) > 1 else []:
            result["model"] += f" ({'/'.join(part for part in result['directory'].parts if part not in common_parts)})"


def _find_unique_suffix(path: Path, paths: list[Path]) -> str:
    for length in range(1, len(path.parts)):
        if sum(other.parts[-length:] == path.parts[-length:] for other in paths) == 1:
            return "/".join(path.parts[-length:])
    return str(path)
