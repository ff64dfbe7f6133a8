"""Loads and validates every input of a study, so that an error is raised before any job runs."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from cleaning import CleanSettings, validate_clean_settings
from finetune import (
    Experiment,
    FinetuneSettings,
    hash_teachers,
    load_planning_data,
    parse_model_modifiers,
    resolve_common_settings,
    split_model_name,
)
from lugha.study import Study
from lugha.workflow.availability import require_tasks_and_models
from lugha.workflow.graph import build_job_graph
from lugha.workflow.jobs import Job
from lugha_core.corpus.dataset import Corpus
from lugha_core.corpus.sources import TASK_PREFIX, needs_network
from lugha_core.datasets.loading import load_task_dataset
from lugha_core.datasets.source import TaskSource
from lugha_core.io.hashing import hash_files, hash_json
from lugha_core.models.sources import ModelSource


class StudyInputs:
    """With `offline`, remote inputs are listed in `unchecked` instead of being loaded."""

    def __init__(self, study: Study, run_directory: Path, offline: bool = False) -> None:
        self._offline, self._run_directory = offline, run_directory
        self.unchecked: list[str] = []
        build_job_graph(study, run_directory, {})  # Validates the settings before any download.
        if not offline:
            require_tasks_and_models(study, run_directory)
        tasks = {task: TaskSource.parse(task) for task in study.all_tasks}
        self.tasks = {
            task: load_task_dataset(task) for task in tasks if self._can_read(task, tasks[task].needs_network)
        }
        self.kinds = {argument: task.kind for argument, task in self.tasks.items()}
        self.jobs = build_job_graph(study, run_directory, self.kinds)
        names = dict.fromkeys(job.external_model for job in self.jobs.values() if job.external_model)
        self.models = {
            name: ModelSource.resolve(name) for name in names if self._can_read(name, not Path(name).is_dir())
        }
        self.sources: list[str | Path] = [*(task.location for task in tasks.values()), *self.models]
        job_fingerprints = sorted(set(filter(None, map(self._validate_job, self.jobs.values()))))
        self.texts = {language: self._load_corpus(sources, language) for language, sources in study.texts.items()}
        trusted = {language: self._load_corpus(sources, language) for language, sources in study.trusted.items()}
        self.fingerprints: dict[str, Any] = {
            "texts": {language: corpus and corpus.compute_fingerprint() for language, corpus in self.texts.items()},
            "trusted": {language: corpus and corpus.compute_fingerprint() for language, corpus in trusted.items()},
            "tasks": [task.compute_fingerprint(normalize=False) for task in self.tasks.values()],
            "baselines": [hash_json(entry) for entry in study.baselines] + job_fingerprints,
        }

    def _validate_job(self, job: Job) -> str | None:
        """Return the fingerprint of the job's own inputs, if it has any."""
        settings = job.settings
        if isinstance(settings, CleanSettings):
            validate_clean_settings(settings)
            return hash_files(map(Path, settings.block_lists))
        if not isinstance(settings, FinetuneSettings):
            return None
        # The outputs of other jobs do not exist yet, so the base model is validated instead.
        model, modifiers = split_model_name(settings.model)
        outputs = {str(self._run_directory / dependency) for dependency in job.dependencies}
        settings = replace(
            settings,
            model="+".join([job.external_model or model, *modifiers]),
            language_adapters=[item for item in settings.language_adapters if item not in outputs],
            adapter_from=None if settings.adapter_from in outputs else settings.adapter_from,
        )
        for adapter in filter(None, [*settings.language_adapters, settings.adapter_from]):
            ModelSource.from_adapter(adapter)
        parsed, trained = parse_model_modifiers(job.settings), [settings.task, *settings.also_train]
        if not self.tasks.keys() >= {*trained, *settings.also_test, *settings.exclude, *(settings.transfer_from or ())}:
            return None
        is_pending = Path(job.external_model or model).is_relative_to(self._run_directory)
        if is_pending or job.external_model in self.unchecked:
            target = load_planning_data(parsed)[0] if parsed.transfer_from else self.tasks[parsed.task]
            resolve_common_settings(parsed, [target, *(self.tasks[task] for task in trained[1:])])
            teachers = [item for item in settings.teachers or () if item not in outputs]
            return hash_json(hash_teachers(replace(parsed, teachers=teachers))) if teachers and is_pending else None
        return hash_json(Experiment.prepare(settings).fingerprints | {"seeds": None})

    def _load_corpus(self, sources: list[str], language: str) -> Corpus | None:
        readable = [item for item in sources if self._can_read(item.removeprefix(TASK_PREFIX), needs_network(item))]
        corpus = Corpus.from_sources(readable, language) if readable else None
        self.sources += corpus.files if corpus else []
        return corpus if readable == sources else None

    def _can_read(self, name: str, is_remote: bool) -> bool:
        if self._offline and is_remote and name not in self.unchecked:
            self.unchecked.append(name)
        return not (self._offline and is_remote)
