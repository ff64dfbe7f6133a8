"""Jobs, each of which writes one output directory, and the graph that holds them."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cleaning import CleanSettings, clean
from finetune import BASELINES, FinetuneSettings, finetune, split_model_name
from lugha.study import Study
from lugha_core.datasets.source import TaskSource
from lugha_core.errors import UserError
from lugha_core.runs.output_directory import Summary, slugify_name
from lugha_core.runs.settings import parse_settings


@dataclass(frozen=True)
class Job:
    name: str
    """Also its output directory, relative to the run directory."""
    stage: Callable[..., Summary]
    settings: Any
    dependencies: list[str]
    resolve_settings: Callable[[Any, float], Any] | None = None
    """Completes `settings` after the dependencies have run, from the seconds that they took."""
    external_model: str | None = None
    """The model from outside the study that the job derives from."""
    validate_inputs: Callable[[], None] | None = None
    """Checks the outputs of the dependencies."""

    def run(self, run_directory: Path, elapsed_seconds: float) -> Summary:
        if self.validate_inputs:
            self.validate_inputs()
        settings = self.resolve_settings(self.settings, elapsed_seconds) if self.resolve_settings else self.settings
        # Opening the run directory already checked that stale outputs may be overwritten.
        return self.stage(settings, run_directory / self.name, overwrite=True)

    @property
    def can_use_gpu(self) -> bool:
        if isinstance(self.settings, FinetuneSettings):
            baseline = BASELINES.get(split_model_name(self.settings.model)[0])
            return not baseline or baseline.is_network
        return not self.name.startswith(("clean", "tokenizer", "diagnosis"))


class JobGraph:
    def __init__(self, study: Study, run_directory: Path, kinds: dict[str, str]) -> None:
        self.study, self.run_directory, self._kinds = study, run_directory, kinds
        self.jobs: dict[str, Job] = {}  # In topological order.
        self.pretrain_jobs: dict[str, str] = {}  # By encoder name.
        self.finetune_jobs: dict[tuple[str, str], str] = {}  # By model name and task.

    def add_job(self, job: Job) -> str:
        if job.name.lower() in map(str.lower, self.jobs):
            raise UserError(f"two models or tasks would share the directory {job.name}; rename or remove one")
        self.jobs[job.name] = job
        return job.name

    def add_finetune_job(self, settings: FinetuneSettings, dependencies: list[str], **options: Any) -> None:
        job = Job(f"finetune/{get_job_directory(settings)}", finetune, settings, dependencies, **options)
        self.finetune_jobs[str(settings.name), settings.task] = self.add_job(job)

    def add_clean_jobs(self, languages: list[str]) -> tuple[dict[str, list[str]], list[str]]:
        """Return the cleaned corpora and the names of their jobs, which are added once per language."""
        names = {key: f"clean/{key}" for key in filter(None, map(self.study.find_language, languages))}
        for language, name in names.items():
            if name not in self.jobs:
                self.add_job(Job(name, clean, self._build_clean_settings(language), []))
        return {language: [self.get_output_path(name)] for language, name in names.items()}, list(names.values())

    def build_settings[T](self, stage: str, schema: type[T], fixed: dict[str, Any], **defaults: Any) -> T:
        """The study may override `defaults`, but not the `fixed` values, which connect the stages."""
        overrides = getattr(self.study, stage) | self.study.finetune_by_task.get(fixed.get("task", ""), {})
        for key in overrides.keys() & fixed.keys():
            raise UserError(f"{stage}.{key} is derived from the rest of the study, and cannot be set")
        return parse_settings(schema, defaults | overrides | fixed)

    def get_output_path(self, job: str) -> str:
        return str(self.run_directory / job)

    def get_finetune_values(self, name: str, model: str, task: str) -> dict[str, Any]:
        seeds = {"seeds": self.study.seeds, "first_seed": self.study.seed}
        values = {"model": model, "task": task, "name": name, "language": self.study.get_task_language(task)} | seeds
        kinds = self._kinds  # A task that is not loaded yet may be of any kind.
        related = [item for item in self.study.also_train or () if len({kinds.get(item), kinds.get(task)} - {None}) < 2]
        return values | ({"transfer_from": related} if related else {})

    def _build_clean_settings(self, language: str) -> CleanSettings:
        study = self.study
        texts, trusted_texts = study.group_by_language(study.texts), study.group_by_language(study.trusted)
        trusted = trusted_texts.get(language, [])
        tasks = dict.fromkeys([*study.tasks, *(study.also_train or ())])
        others = [(trusted_texts.get(other) or texts[other])[0] for other in texts if other != language]
        return self.build_settings(
            "clean",
            CleanSettings,
            {"inputs": texts[language], "trusted": trusted, "exclude": study.all_tasks, "language": language},
            trusted_tasks=[task for task in tasks if not trusted and study.get_task_language(task) == language],
            counter_examples=[] if study.clean.get("recipe") == "paper" else others,
        )


def get_job_directory(settings: FinetuneSettings) -> str:
    return f"{slugify_name(str(settings.name))}/{slugify_name(TaskSource.parse(settings.task).name)}"
