"""Derives a smaller study from a study: one without its unavailable inputs, or a trial at a reduced scale."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from finetune import BASELINES, split_model_name
from lugha.study import Study, ensure_list
from lugha_core.errors import UserError

_TRIAL_EXAMPLE_COUNT = 48
_TRIAL_PRETRAINING = {"steps": 5, "batch_size": 4, "sequence_length": 32}
_TRIAL_ADDED_WORDS = [20, 40]
_WEB_CRAWL_PREFIXES = ("mc4:", "fineweb-2:", "hplt:")
_TASK_KEYS = ("tasks", "also_train", "transfer_from", "also_test")


def drop_inputs(study: Study, names: Collection[str]) -> Study:
    """Remove the tasks, models and text sources in `names`, and the encoders and baselines that need them."""
    if not names:
        return study
    tasks = [task for task in study.tasks if task not in names]
    texts = _filter_sources(study.texts, names)
    mixes = {name: mix for name, mix in study.mixes.items() if texts.keys() >= {*study.named_mixes[name].languages}}
    has_encoders = texts and study.architectures != [] and (mixes or not study.mixes)
    missing = {*names, *study.texts.keys() - texts.keys()}

    def filter_tasks(section: dict[str, Any]) -> dict[str, Any]:
        keys = section.keys() & _TASK_KEYS
        return section | {key: [task for task in ensure_list(section[key]) if task not in names] for key in keys}

    baselines: list[Any] = []
    for entry in study.baselines:
        values, (model, modifiers) = filter_tasks(_merge_baseline(study, entry)), _split_baseline_name(entry)
        requirements = {model, values.get("adapter_from"), *ensure_list(values.get("language_adapters", []))}
        if requirements & missing or values.get("tasks") == [] or ("laft" in modifiers and not texts):
            missing.add(_get_baseline_name(values))
        else:
            baselines.append(entry if isinstance(entry, str) else filter_tasks(entry))
    if not tasks or not (has_encoders or baselines):
        raise UserError(f"the study has nothing to run without {', '.join(names)}")
    # Two entries can share a name, with different tasks.
    has_reference = study.against in {_get_baseline_name(_merge_baseline(study, entry)) for entry in baselines}
    return replace(
        study,
        tasks=tasks,
        texts=texts,
        trusted={key: items for key, items in _filter_sources(study.trusted, names).items() if key not in missing},
        mixes=mixes,
        architectures=study.architectures if has_encoders else [],
        baselines=baselines,
        also_train=[task for task in study.also_train or () if task not in names] or None,
        teachers=[teacher for teacher in study.teachers or () if teacher not in names] or None,
        finetune=filter_tasks(study.finetune),
        finetune_by_task={task: filter_tasks(item) for task, item in study.finetune_by_task.items() if task in tasks},
        baseline_settings=filter_tasks(study.baseline_settings),
        against=study.against if has_reference or study.against not in missing else None,
        note=_prepend_note(study, f"These were unavailable, and whatever needs them is left out: {', '.join(names)}."),
    )


def reduce_to_trial(study: Study) -> Study:
    """Keep every encoder and baseline, but with one seed, one epoch and a sample of few tasks."""
    baselines = []
    for entry in study.baselines:
        values = _merge_baseline(study, entry)
        values["tasks"] = ensure_list(values.get("tasks", study.tasks))
        baseline = BASELINES.get(_split_baseline_name(entry)[0])
        if not baseline:  # Each fine-tuning of a large encoder saves about a gigabyte.
            values |= {"tasks": values["tasks"][:1], "pretrain": _reduce_pretraining(values.get("pretrain", {}))}
        baselines.append(_reduce_finetuning(values, has_epochs=not baseline or baseline.is_network))
    teacher_values = {"teacher_settings": {"epochs": 1}} if study.teachers else {}
    first_tasks = {study.get_task_language(task): task for task in reversed(study.tasks)}.values()
    tasks = {*(first_tasks if study.texts and study.architectures != [] else ())}
    tasks = set(map(_sample_task, tasks)).union(*(values["tasks"] for values in baselines))
    return replace(
        study,
        tasks=[task for task in map(_sample_task, study.tasks) if task in tasks],
        texts={language: _drop_web_crawls(sources) for language, sources in study.texts.items()},
        baselines=list(baselines),
        also_train=study.also_train and list(map(_sample_task, study.also_train)),
        seeds=1,
        sizes=["tiny"] if study.sizes else [],
        pretrain=_reduce_pretraining(study.pretrain),
        finetune=_reduce_finetuning(study.finetune | teacher_values),
        finetune_by_task={},
        baseline_settings={},
        note=_prepend_note(study, "This is a trial on a sample of the data. Its scores say nothing about the methods."),
    )


def _reduce_finetuning(values: dict[str, Any], has_epochs: bool = True) -> dict[str, Any]:
    values = values | {key: list(map(_sample_task, ensure_list(values[key]))) for key in values.keys() & _TASK_KEYS}
    values |= {"folds": 1 if str(values.get("folds") or 1) == "1" else 2} | ({"epochs": 1} if has_epochs else {})
    values |= dict.fromkeys(values.keys() & {"seeds", "frozen_epochs"}, 1)
    if isinstance(word_counts := (values.get("augment") or {}).get("words"), list) and len(word_counts) > 1:
        values["augment"] = values["augment"] | {"words": _TRIAL_ADDED_WORDS}
    return values


def _reduce_pretraining(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key != "minutes"} | _TRIAL_PRETRAINING


def _sample_task(task: str) -> str:
    return f"{task},sample={_TRIAL_EXAMPLE_COUNT}"


def _drop_web_crawls(sources: list[str]) -> list[str]:
    return [source for source in sources if not source.startswith(_WEB_CRAWL_PREFIXES)] or sources


def _filter_sources(sources: dict[str, list[str]], names: Collection[str]) -> dict[str, list[str]]:
    filtered = {language: [item for item in items if item not in names] for language, items in sources.items()}
    return {language: items for language, items in filtered.items() if items}


def _get_baseline_name(values: dict[str, Any]) -> str:
    return str(values.get("name", values.get("model")))


def _split_baseline_name(entry: str | dict[str, Any]) -> tuple[str, list[str]]:
    return split_model_name(entry if isinstance(entry, str) else str(entry.get("model")))


def _merge_baseline(study: Study, entry: str | dict[str, Any]) -> dict[str, Any]:
    """The entry's settings, with `baseline_settings` if it is an encoder."""
    defaults = {} if _split_baseline_name(entry)[0] in BASELINES else study.baseline_settings
    return defaults | ({"model": entry} if isinstance(entry, str) else entry)


def _prepend_note(study: Study, sentence: str) -> str:
    return " ".join(filter(None, [sentence, study.note]))
