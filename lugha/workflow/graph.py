"""Builds a study's jobs. This reads no input, so any worker process can repeat it."""

from functools import partial
from pathlib import Path
from typing import Any

from finetune import BASELINES, DiagnosisSettings, FinetuneSettings, diagnose
from lugha.study import DEFAULT_ENCODER_NAME, Mix, Study
from lugha.workflow.baseline_jobs import BaselineJobBuilder
from lugha.workflow.corpus_check import require_matching_corpora
from lugha.workflow.jobs import Job, JobGraph
from lugha.workflow.teacher_jobs import add_student_job, list_teachers
from lugha.workflow.time_budget import TimeBudget
from lugha_core.datasets.source import TaskSource
from lugha_core.errors import UserError, make_unknown_name_error
from lugha_core.runs.output_directory import slugify_name
from lugha_core.tasks import TASK_TYPES, TaskType
from pretrain import PretrainSettings, pretrain
from tokenizer_training import TokenizerSettings, train_tokenizer


def build_job_graph(study: Study, run_directory: Path, kinds: dict[str, str]) -> dict[str, Job]:
    """Return the jobs by name, in topological order. `kinds` maps the loaded tasks to their task type names."""
    graph, task_types = JobGraph(study, run_directory, kinds), {task: TASK_TYPES[kind] for task, kind in kinds.items()}
    for task in study.also_train or ():
        if kinds.keys() >= {task, *study.tasks} and kinds[task] not in map(kinds.get, study.tasks):
            raise UserError(
                f"--also-train {task} is a {kinds[task]} task, and no --task is of that kind; "
                "for one model with several heads, use `lugha finetune --also-train`"
            )
    teachers = {task: list_teachers(study.teachers or [], task_types.get(task)) for task in study.tasks}
    for teacher in set(study.teachers or ()).difference(*teachers.values()):
        raise UserError(
            f"--teacher {teacher} cannot label text for any task of these types: {', '.join(kinds.values())}"
        )
    if study.texts and study.architectures != []:
        for name, mix in study.named_mixes.items():
            _add_encoder_jobs(graph, name, mix, teachers)
    if study.classical and DEFAULT_ENCODER_NAME in graph.pretrain_jobs:
        _add_diagnosis_jobs(graph, task_types)
    entries = [{"model": entry} if isinstance(entry, str) else entry for entry in study.baselines]
    names = [entry.get("name", entry.get("model")) for entry in entries]
    defaults = sorted({task_type.default_baseline for task_type in TASK_TYPES.values()}) if study.classical else []
    for entry in entries + [{"model": name} for name in defaults if name not in names]:
        BaselineJobBuilder(graph, entry).add_jobs(task_types)
    models = {model for model, _ in graph.finetune_jobs}
    if study.against and study.against not in models:
        raise make_unknown_name_error("model in `against`", study.against, models)
    return graph.jobs


def _add_encoder_jobs(graph: JobGraph, mix_name: str, mix: Mix, teachers: dict[str, list[str]]) -> None:
    """Add the mix's tokenizer, then pretraining and fine-tuning for each architecture and size."""
    study, (corpora, clean_jobs) = graph.study, graph.add_clean_jobs(mix.languages)
    is_single = not (study.mixes or study.architectures or study.sizes)
    architectures = study.architectures or [study.pretrain.get("model", "bert")]
    tasks = [task for task in study.tasks if study.get_task_language(task) not in study.texts.keys() - mix.languages]
    tokenizer_job = "tokenizer" if is_single else f"tokenizer/{mix_name}"
    tokenizer_settings = graph.build_settings("tokenizer", TokenizerSettings, {"corpora": corpora})
    validate = partial(require_matching_corpora, study, corpora, tasks)
    graph.add_job(Job(tokenizer_job, train_tokenizer, tokenizer_settings, clean_jobs, validate_inputs=validate))

    for model in [f"{architecture}-{size}" for architecture in architectures for size in study.sizes] or architectures:
        name = DEFAULT_ENCODER_NAME if is_single else f"{mix_name}/{model}"
        job_name = "pretrain" if is_single else f"pretrain/{slugify_name(name)}"
        fixed = {"corpora": corpora, "tokenizer": graph.get_output_path(tokenizer_job), "seed": study.seed}
        defaults: dict[str, Any] = {"cap_mb": mix.cap_mb, "minutes": study.minutes if study.is_timed else None}
        settings = graph.build_settings("pretrain", PretrainSettings, fixed, model=model, **defaults)
        values = [graph.get_finetune_values(name, graph.get_output_path(job_name), task) for task in tasks]
        finetune_settings = [_build_finetune_settings(graph, item, corpora) for item in values]
        budget = TimeBudget(study, graph.run_directory / "plans", mix_name, name, finetune_settings)
        job = Job(job_name, pretrain, settings, [*clean_jobs, tokenizer_job], budget.resolve_pretrain_settings)
        graph.pretrain_jobs[name] = graph.add_job(job)
        for item in finetune_settings:
            if teachers[item.task]:
                add_student_job(graph, item, job_name, budget, teachers[item.task])
            else:
                graph.add_finetune_job(item, [job_name], resolve_settings=budget.resolve_finetune_settings)


def _add_diagnosis_jobs(graph: JobGraph, task_types: dict[str, TaskType]) -> None:
    """For the report's advice. Cross-validation is only cheap for a baseline that is not a network."""
    for task in graph.study.tasks:
        if task not in task_types or not BASELINES[task_types[task].default_baseline].is_network:
            name = f"diagnosis/{slugify_name(TaskSource.parse(task).name)}"
            graph.add_job(Job(name, diagnose, DiagnosisSettings(task), []))


def _build_finetune_settings(
    graph: JobGraph, values: dict[str, Any], corpora: dict[str, list[str]]
) -> FinetuneSettings:
    """With related tasks, name the target language's corpus: a zero-shot task has no text by which to select it."""
    study, related, task = graph.study, graph.study.also_train or [], values["task"]
    targets = [language for language in corpora if language not in map(study.get_task_language, related)]
    if task in related:  # It stands in for a language without labels.
        targets = targets[:1]
    elif (language := study.get_task_language(task)) in corpora:
        targets = [language]
    defaults = {"unlabelled": corpora[targets[0]]} if related and len(targets) == 1 < len(corpora) else {}
    return graph.build_settings("finetune", FinetuneSettings, values, **defaults)
