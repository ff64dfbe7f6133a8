"""A study: the texts, encoders, baselines and tasks of one `lugha run`, and the settings of each stage."""

import re
from dataclasses import dataclass, field
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from cleaning import CleanSettings
from finetune import Augmentation, FinetuneSettings
from lugha_core.corpus.sources import TASK_PREFIX
from lugha_core.datasets.source import OPTION_SEPARATOR, TaskSource
from lugha_core.errors import UserError, make_unknown_name_error
from lugha_core.runs.settings import Count, InputPath, Language, Positive, Seed, find_path_keys, read_yaml
from lugha_core.text.languages import find_language, get_iso_codes

DEFAULT_ENCODER_NAME = "lugha"


@dataclass(frozen=True)
class Mix:
    """The languages of one tokenizer, and of the encoders that are pretrained with it."""

    languages: list[Language]
    cap_mb: dict[Language, Positive] = field(default_factory=dict)


@dataclass(frozen=True)
class Slurm:
    """The resources that each job requests. A job that reaches `minutes` is requeued and resumes."""

    minutes: Count = 240
    gpus: int = 1
    cpus: Count = 4
    memory_gb: Count = 16
    options: dict[str, str] = field(default_factory=dict)
    """sbatch options for every job, such as account."""
    setup: list[str] = field(default_factory=list)
    """Shell lines to run first, such as `module load cuda`."""
    gpu_options: dict[str, str] = field(default_factory=dict)
    """Overrides of `options` for the jobs that can use a GPU, such as partition or gres."""


@dataclass(frozen=True)
class Study:
    texts: dict[Language, list[InputPath]] = field(default_factory=dict)
    tasks: list[InputPath] = field(default_factory=list)
    trusted: dict[Language, list[InputPath]] = field(default_factory=dict)
    baselines: list[InputPath | dict[str, Any]] = field(default_factory=list)
    """Each is a MODEL, or fine-tuning settings with a `model` and optional `tasks` and `pretrain`."""
    also_train: list[InputPath] | None = None
    """Tasks in related languages. Every model trains on them too, for each of `tasks` that is of the same kind."""
    teachers: list[InputPath] | None = None
    """Models from which the study's encoders learn each task. `minutes` does not cover their time."""
    minutes: Positive = 10.0
    """Time budget per encoder: from cleaning to the first fine-tuning seed of every task."""
    seeds: Count = 3
    seed: Seed = 0
    """The pretraining seed and the first fine-tuning seed."""

    mixes: dict[Language, list[Language] | Mix] = field(default_factory=dict)
    architectures: list[str] | None = None
    """An encoder is pretrained for each mix, architecture and size. An empty list pretrains none."""
    sizes: list[str] = field(default_factory=list)
    classical: bool = True
    """Whether to add each task's default baseline: crf or tfidf-svm."""

    clean: dict[str, Any] = field(default_factory=dict)
    """Settings of that stage, as are the next three."""
    tokenizer: dict[str, Any] = field(default_factory=dict)
    pretrain: dict[str, Any] = field(default_factory=dict)
    finetune: dict[str, Any] = field(default_factory=dict)
    finetune_by_task: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Per-task overrides of `finetune`, for the study's own encoders."""
    baseline_settings: dict[str, Any] = field(default_factory=dict)
    """Fine-tuning settings for the baselines that are encoders."""

    note: str | None = None
    """Shown above the results."""
    against: str | None = None
    """The reference model of the significance tests; by default, the best on dev."""
    workers: Count | None = None
    """Concurrent local jobs; by default one, or one per free GPU."""
    slurm: Slurm | None = None

    def __post_init__(self) -> None:
        if self.also_train and not self.tasks:  # Without any labels in the language, a related task stands in.
            object.__setattr__(self, "tasks", self.also_train[:1])
        if not self.tasks or not (self.texts or self.baselines):
            raise UserError("pass --text LANG=INPUT and --task TASK, or a study such as `lugha run quickstart`")
        for language in self.trusted:
            if not self.find_language(language):
                raise make_unknown_name_error("language in --trusted", language, self.texts)
        for name, mix in self.named_mixes.items():
            for language in {*mix.languages, *mix.cap_mb} - self.texts.keys():
                raise make_unknown_name_error(f"language in the mix {name}:", language, self.texts)
        for task in self.finetune_by_task.keys() - set(self.tasks):
            raise make_unknown_name_error("task in finetune_by_task", task, self.tasks)
        if self.teachers and (not self.texts or self.architectures == []):
            raise UserError("a teacher needs a student; pass --text LANG=INPUT, or use `lugha finetune --teacher`")
        if any("teachers" in section for section in (self.finetune, *self.finetune_by_task.values())):
            raise UserError("set `teachers` at the top level of the study, or pass --teacher MODEL")
        if "model" in self.pretrain and (self.architectures or self.sizes):
            raise UserError("set either pretrain.model, or architectures and sizes")

    @property
    def named_mixes(self) -> dict[str, Mix]:
        mixes = self.mixes or {"-".join(self.texts): list(self.texts)}
        return {name: self._resolve_mix(Mix(mix) if isinstance(mix, list) else mix) for name, mix in mixes.items()}

    @property
    def all_tasks(self) -> list[str]:
        """`tasks`, and those named by any `also_train`, `transfer_from`, `also_test` or `exclude`."""
        sections = [
            {"also_train": self.also_train},
            self.finetune,
            *self.finetune_by_task.values(),
            self.baseline_settings,
        ]
        sections += [entry for entry in self.baselines if isinstance(entry, dict)]
        keys = ("also_train", "transfer_from", "also_test", "exclude")
        extras = [section.get(key) or [] for section in sections for key in keys]
        return list(dict.fromkeys([*self.tasks, *(task for tasks in extras for task in ensure_list(tasks))]))

    @property
    def is_paper(self) -> bool:
        return self.pretrain.get("recipe") == "paper"

    @property
    def is_timed(self) -> bool:
        """Whether `minutes` determines the pretraining time."""
        return not (self.is_paper or self.pretrain.keys() & {"steps", "minutes"})

    def find_language(self, name: str) -> str | None:
        """The first key of `texts` that names the same language. Jobs and results use that key."""
        return find_language(name, self.texts)

    def group_by_language(self, sources: dict[str, list[str]]) -> dict[str, list[str]]:
        """Merge the entries of `texts` or `trusted` whose keys name one language."""
        groups: dict[str, list[str]] = {}
        for name, items in sources.items():
            groups.setdefault(self.find_language(name) or name, []).extend(items)
        return groups

    def get_task_language(self, task: str) -> str | None:
        """A key of `texts`, another language, or None if it is unknown."""
        name, languages = TaskSource.parse(task).known_language, list(self.group_by_language(self.texts))
        if name and (language := self.find_language(name)):
            return language
        if task in (self.also_train or ()):
            return name
        # A name without an ISO 639 code, such as `news`, is no evidence that the languages differ.
        if len(languages) == 1 and not (name and get_iso_codes([name]) and get_iso_codes(languages)):
            return languages[0]
        return name

    def _resolve_mix(self, mix: Mix) -> Mix:
        keys = {name: self.find_language(name) or name for name in (*mix.languages, *mix.cap_mb)}
        languages = list(dict.fromkeys(keys[name] for name in mix.languages))
        return Mix(languages, {keys[name]: size for name, size in mix.cap_mb.items()})


def ensure_list(value: str | list[str]) -> list[str]:
    return [value] if isinstance(value, str) else value


def list_presets() -> dict[str, Path]:
    # The package exists only once it is installed, and a GPU image may run the source tree.
    directory = (
        Path(str(files("lugha.presets"))) if find_spec("lugha.presets") else Path(__file__).parents[1] / "configs"
    )
    return {path.stem: path for path in sorted(directory.glob("*.yaml"))}


def read_study(name: str) -> dict[str, Any]:
    """Read a preset or a YAML file, and resolve its paths relative to the file."""
    path = Path(name) if Path(name).is_file() else list_presets().get(name)
    if path is None:
        raise UserError(f"{name} is neither a study file nor a preset ({', '.join(list_presets())})")
    path_keys = find_path_keys(Study, CleanSettings, FinetuneSettings, Augmentation)

    def resolve_paths(value: Any, key: str = "") -> Any:
        match value:
            case dict() if key == "finetune_by_task":
                return {resolve_paths(task, "tasks"): resolve_paths(item) for task, item in value.items()}
            case dict():
                by_language = key in ("texts", "trusted")
                return {inner: resolve_paths(item, key if by_language else inner) for inner, item in value.items()}
            case list():
                return [resolve_paths(item, key) for item in value]
            case str() if key in path_keys:
                prefix = TASK_PREFIX if value.startswith(TASK_PREFIX) else ""
                source = value.removeprefix(prefix)
                candidates = {source, re.split(rf"{OPTION_SEPARATOR}|\+", source)[0]} - {""}
                if any((path.parent / item).exists() for item in candidates) or ("*" in source and ":" not in source):
                    return prefix + str(path.parent / source)
        return value

    return resolve_paths(read_yaml(path))
