"""The jobs of a study's baselines: fine-tuning, and the jobs that produce its initial models and adapters."""

from dataclasses import replace
from typing import Any

from finetune import BASELINES, AugmentSettings, FinetuneSettings, augment, parse_model_modifiers, split_model_name
from lugha.study import DEFAULT_ENCODER_NAME, ensure_list
from lugha.workflow.jobs import Job, JobGraph, get_job_directory
from lugha_core.errors import UserError, make_unknown_name_error
from lugha_core.runs.output_directory import read_summary, slugify_name
from lugha_core.runs.settings import convert_to_dict, parse_settings
from lugha_core.tasks import TaskType
from pretrain import PretrainSettings, pretrain


class BaselineJobBuilder:
    """`parents` lists the job that produces the initial model, or is empty if that is the base model itself."""

    def __init__(self, graph: JobGraph, entry: dict[str, Any]) -> None:
        if not isinstance(model := entry.get("model"), str):
            raise UserError("each baseline needs a `model`")
        self._graph, (self._base, self._modifiers), encoders = graph, split_model_name(model), graph.pretrain_jobs
        if self._base == DEFAULT_ENCODER_NAME and self._base not in encoders:
            raise UserError(f"this study has no encoder named {self._base}; it has: {', '.join(encoders) or 'none'}")
        self._parents = [encoders[self._base]] if self._base in encoders else []
        self._external_model = None if self._parents or self._base in BASELINES else self._base
        self._values = ({} if self._base in BASELINES else graph.study.baseline_settings) | entry
        self._name, self._pretrain_values = self._values.pop("name", model), self._values.pop("pretrain", {})
        self._tasks = ensure_list(self._values.pop("tasks", graph.study.tasks))

    def add_jobs(self, task_types: dict[str, TaskType]) -> None:
        baseline = BASELINES.get(self._base)
        for task in self._tasks:
            if task not in self._graph.study.tasks:
                raise make_unknown_name_error(f"task for {self._name}", task, self._graph.study.tasks)
            if not baseline or task not in task_types or baseline.supports(task_types[task]):
                # Scores are comparable only on the same training split.
                own = self._graph.study.finetune | self._graph.study.finetune_by_task.get(task, {})
                split = {"official_split": own["official_split"]} if "official_split" in own else {}
                values = self._graph.get_finetune_values(self._name, self._base, task) | split | self._values
                settings = parse_settings(FinetuneSettings, values | {"model": self._base})
                uses_corpus = baseline and baseline.uses_corpus and "unlabelled" not in values
                self._add_finetune_job(settings, self._add_corpus_jobs(settings) if uses_corpus else [])

    def _add_corpus_jobs(self, settings: FinetuneSettings) -> list[str]:
        """The jobs that clean the text of the task's language, or of all languages if it has none."""
        graph, study = self._graph, self._graph.study
        stored = read_summary(graph.run_directory / "finetune" / get_job_directory(settings))
        if stored and "corpus_statistics" not in stored["seeds"][0]:
            return []  # A job that an earlier version finished without a corpus stays finished.
        language = study.get_task_language(settings.task)
        return graph.add_clean_jobs([language] if language in study.texts else list(study.texts))[1]

    def _add_finetune_job(self, settings: FinetuneSettings, clean_jobs: list[str]) -> None:
        graph, parents, modifiers = self._graph, self._parents, self._modifiers
        if "laft" in modifiers:
            leading, modifiers = modifiers[: modifiers.index("laft")], modifiers[modifiers.index("laft") + 1 :]
            if leading:
                parents, settings = [self._add_augment_job(settings, leading)], replace(settings, augment=None)
            directory = get_job_directory(settings) if leading else slugify_name(self._name)
            parents = [self._add_pretrain_job(f"laft/{directory}", parents, list(graph.study.texts))]
        adapters = list(map(self._resolve_language_adapter, settings.language_adapters))
        adapter_job = graph.finetune_jobs.get((settings.adapter_from or "", settings.task))
        settings = replace(
            settings,
            model="+".join([self._get_model(parents), *modifiers]),
            language_adapters=[graph.get_output_path(item) if item in graph.jobs else item for item in adapters],
            adapter_from=graph.get_output_path(adapter_job) if adapter_job else settings.adapter_from,
        )
        dependencies = parents + clean_jobs + [job for job in (*adapters, adapter_job) if job in graph.jobs]
        # The corpora are set when the job starts, because they do not exist when the study is validated.
        corpora = list(map(graph.get_output_path, clean_jobs))
        resolve = (lambda item, _elapsed_seconds: replace(item, unlabelled=corpora)) if corpora else None
        graph.add_finetune_job(settings, dependencies, resolve_settings=resolve, external_model=self._external_model)

    def _add_augment_job(self, settings: FinetuneSettings, modifiers: list[str]) -> str:
        for modifier in modifiers:
            if not parse_model_modifiers(FinetuneSettings(f"+{modifier}", settings.task)).augment:
                raise UserError(f"{modifier} applies to fine-tuning, so it must follow laft in {self._name}")
        values = convert_to_dict(parse_model_modifiers(replace(settings, model="+".join(["", *modifiers]))).augment)
        values |= {"model": self._get_model(self._parents), "task": settings.task, "normalise": settings.normalise}
        name, parsed = f"augment/{get_job_directory(settings)}", parse_settings(AugmentSettings, values)
        return self._graph.add_job(Job(name, augment, parsed, self._parents, external_model=self._external_model))

    def _resolve_language_adapter(self, adapter: str) -> str:
        """A language of the study denotes an adapter that is trained on its text."""
        if not (language := self._graph.study.find_language(adapter)):
            return adapter
        name = f"language-adapter/{slugify_name(self._base)}/{language}"
        return self._add_pretrain_job(name, self._parents, [language], language_adapter=True)

    def _add_pretrain_job(self, name: str, parents: list[str], languages: list[str], **values: Any) -> str:
        """Continued pretraining. By default, it runs as long as the study's slowest encoder did."""
        if not languages:
            raise UserError("laft continues pretraining on the study's `texts`, and the study has none")
        graph, (corpora, clean_jobs) = self._graph, self._graph.add_clean_jobs(languages)
        has_duration = self._pretrain_values.keys() & {"steps", "minutes"}
        defaults = {"seed": graph.study.seed} | ({} if has_duration else {"minutes": graph.study.minutes})
        values |= {"corpora": corpora, "start_from": self._get_model(parents)}
        settings = parse_settings(PretrainSettings, defaults | self._pretrain_values | values)
        if name in graph.jobs and graph.jobs[name].settings == settings:
            return name
        references = [] if has_duration else list(graph.pretrain_jobs.values())
        dependencies, resolve = [*clean_jobs, *parents, *references], self._match_duration if references else None
        return graph.add_job(Job(name, pretrain, settings, dependencies, resolve, self._external_model))

    def _match_duration(self, settings: PretrainSettings, _elapsed_seconds: float) -> PretrainSettings:
        summaries = [read_summary(self._graph.run_directory / job) or {} for job in self._graph.pretrain_jobs.values()]
        return replace(settings, minutes=max(summary["train_seconds"] for summary in summaries) / 60)

    def _get_model(self, parents: list[str]) -> str:
        return self._graph.get_output_path(parents[0]) if parents else self._base
