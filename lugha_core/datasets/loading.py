"""Loading of a task's splits from a TASK argument."""

import gc
import random
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

from lugha_core.datasets.catalog import CatalogEntry
from lugha_core.datasets.columns import MissingColumnError
from lugha_core.datasets.documents import find_task_files
from lugha_core.datasets.labels import check_label_collisions, infer_task_type, normalize_labels, unify_labels
from lugha_core.datasets.readers import read_examples
from lugha_core.datasets.readers.base import log_reader_counts
from lugha_core.datasets.source import TaskSource
from lugha_core.datasets.splits import split_stratified
from lugha_core.errors import UserError
from lugha_core.io.files import get_file_extension, list_visible_entries
from lugha_core.io.hashing import hash_files, hash_json
from lugha_core.runs.progress import log
from lugha_core.tasks import TASK_TYPES, TaskType
from lugha_core.tasks.example import Example
from lugha_core.tasks.token_classification import restore_source_tags
from lugha_core.text.normalization import normalize_nfc

_DERIVED_FRACTIONS = {"test": 0.2, "dev": 0.1}
# A smaller derived test split is too noisy, so the task is also cross-validated.
_MIN_DERIVED_TEST_SIZE = 100
_MAX_LABEL_COUNT = 2_000

type _SplitFiles = tuple[tuple[str, Path], ...]


@dataclass(frozen=True)
class TaskDataset:
    name: str
    kind: str
    train: list[Example]
    """Empty in a test-only dataset."""
    dev: list[Example]
    test: list[Example]
    language: str | None = None
    derived_splits: tuple[str, ...] = ()
    """The splits that were taken from the training file."""
    unlabeled: list[Example] = field(default_factory=list)
    catalog_entry: CatalogEntry | None = None
    path: Path | None = None
    reader_counts: Mapping[str, int] = field(default_factory=dict)
    """What the readers skipped or changed, by description."""

    @property
    def task_type(self) -> TaskType:
        return TASK_TYPES[self.kind]

    @property
    def labels(self) -> list[str]:
        """The training labels. A label that occurs only in dev or test is scored as an error."""
        return sorted({label for example in self.train for label in example.labels})

    @property
    def output_labels(self) -> list[str]:
        """The labels that a model scores. A parser has more than `labels`, which are its relations."""
        return self.task_type.list_output_labels(self.train)

    @property
    def default_folds(self) -> int:
        return 5 if "test" in self.derived_splits and len(self.test) < _MIN_DERIVED_TEST_SIZE else 1

    def compute_fingerprint(self, normalize: bool = True) -> str:
        """With `normalize`, composed and decomposed accents give the same result."""
        transform = normalize_nfc if normalize else str
        splits = (map(restore_source_tags, split) for split in (self.train, self.dev, self.test))
        get_gold = self.task_type.get_gold
        return hash_json([self.kind, *([(transform(item.text), get_gold(item)) for item in split] for split in splits)])

    def require_trainable(self) -> "TaskDataset":
        if len(self.labels) < 2:
            problem = f"only the label '{self.labels[0]}'" if self.labels else "no training split"
            raise UserError(f"{self.name} has {problem}, so nothing can be trained on it")
        return self


def load_task_dataset(argument: str, for_testing: bool = False) -> TaskDataset:
    """Load a directory, a file, a Hub dataset or a built-in task. With `for_testing`, a single file is not split."""
    dataset = _load_complete_dataset(source := TaskSource.parse(argument), for_testing)
    if not (count := source.sample):
        return dataset
    train, dev, test = (_sample_examples(split, count) for split in (dataset.train, dataset.dev, dataset.test))
    return replace(dataset, train=train, dev=dev, test=test)


def _sample_examples(examples: list[Example], count: int) -> list[Example]:
    indices = random.Random(0).sample(range(len(examples)), min(count, len(examples)))
    return [examples[index] for index in sorted(indices)]


def _load_complete_dataset(source: TaskSource, for_testing: bool = False) -> TaskDataset:
    path, catalog_entry = source.locate_files()
    single_file = {"test" if for_testing else "train": [path]}
    counts: Counter[str] = Counter()
    groups = find_task_files(path, source, counts) if path.is_dir() else single_file
    files = tuple((split, file) for split, group in groups.items() for file in group)
    brat_texts = [text for _, file in files if file.suffix == ".ann" and (text := file.with_suffix(".txt")).is_file()]
    dataset = _read_dataset(source, source.name, path, files, hash_files([*(file for _, file in files), *brat_texts]))
    counts += Counter(dataset.reader_counts)
    log_reader_counts(source.location, counts)
    return replace(dataset, catalog_entry=catalog_entry, reader_counts=dict(counts))


def load_held_out_examples(argument: str) -> list[Example]:
    """The examples that no training may see. A single file may be a complete test set, so all of it counts."""
    if (source := TaskSource.parse(argument)).path.is_file():
        return read_examples(source.path, source)
    task = _load_complete_dataset(source)
    return task.dev + task.test + task.unlabeled + (task.train if task.default_folds > 1 else [])


@lru_cache(16)
def _read_dataset(source: TaskSource, name: str, path: Path, files: _SplitFiles, _content_hash: str) -> TaskDataset:
    """Cached, because a study loads a task once per model. `_content_hash` is only a cache key."""
    counts: Counter[str] = Counter()
    with _pause_garbage_collection():
        splits = unify_labels(_read_splits(files, source, counts), source)
    unlabeled = _pop_unlabeled_splits(splits, source)
    kind = infer_task_type([example for split in splits.values() for example in split], source)
    canonicalize = TASK_TYPES[kind].canonicalize_example
    splits = {split: list(map(canonicalize, examples)) for split, examples in splits.items()}
    check_label_collisions(example for split in splits.values() for example in split)
    derived_splits = tuple(split for split in _DERIVED_FRACTIONS if split not in splits and "train" in splits)
    for split in derived_splits:
        parts = split_stratified(list(map(restore_source_tags, splits["train"])), _DERIVED_FRACTIONS[split])
        splits["train"], splits[split] = (list(map(canonicalize, part)) for part in parts)
        if not splits[split]:
            first = splits["train"][0]
            raise UserError(
                f"{path} has no {split} split, and too few examples per label to hold some out. It was read as "
                f"{len(splits['train'])} {kind} examples, the first {first.text[:60]!r} labeled {first.labels[:9]}"
            )
        log.info("%s has no %s split: holding out %d training examples", name, split, len(splits[split]))
    if derived_splits and path.is_dir():
        examples = [example for split in splits.values() for example in split]
        _check_unused_files(source, path, {file for _, file in files}, derived_splits[0], examples)
    train, dev, test = (splits.get(split, []) for split in ("train", "dev", "test"))
    task = TaskDataset(name, kind, train, dev, test, source.known_language, derived_splits, unlabeled, path=path)
    if (label_count := len(task.labels)) > _MAX_LABEL_COUNT:
        raise UserError(f"{name} has {label_count:,} labels, over the limit of {_MAX_LABEL_COUNT:,}; check its columns")
    return replace(task, reader_counts=counts)


@contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """Parsing allocates a list per word and no reference cycles; the collector would double its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _read_splits(files: _SplitFiles, source: TaskSource, counts: Counter[str]) -> dict[str, list[Example]]:
    splits: dict[str, list[Example]] = {}
    for split, file in files:
        try:
            examples = read_examples(file, source, counts=counts)
        except MissingColumnError:
            if "train" not in splits:
                raise
            examples = read_examples(file, replace(source, label=None), with_labels=False, counts=counts)
        for example in normalize_labels(examples):
            splits.setdefault((example.split or split) if split == "train" else split, []).append(example)
    return splits


def _pop_unlabeled_splits(splits: dict[str, list[Example]], source: TaskSource) -> list[Example]:
    """Remove the splits whose labels are absent or a placeholder such as -1, and return their examples."""
    labels = {split: {label for example in examples for label in example.labels} for split, examples in splits.items()}
    hint, unlabeled = f"as in {source.location},label=COLUMN", []
    if not (reference_labels := set(map(str.casefold, labels.get("train", labels.get("test", ()))))):
        raise UserError(f"{source.location} has no labels; name their column, {hint}")
    for split in [split for split in splits if reference_labels.isdisjoint(map(str.casefold, labels[split]))]:
        if len(labels[split]) > 1:
            raise UserError(
                f"{splits[split][0].source_location}: none of this split's labels, such as {sorted(labels[split])[:3]},"
                f" is in the training split; if they are in another column, name it, {hint}"
            )
        log.warning("The %s split of %s has no labels, so it is not scored", split, source.location)
        unlabeled += splits.pop(split)
    return unlabeled


def _check_unused_files(
    source: TaskSource, directory: Path, used_files: set[Path], split: str, examples: list[Example]
) -> None:
    """A file with the task's labels and other texts is probably the `split` that was derived in its absence."""
    extensions = set(map(get_file_extension, used_files))
    labels, texts = {label for item in examples for label in item.labels}, {item.text for item in examples}
    for file in list_visible_entries(directory):
        if file in used_files or get_file_extension(file) not in extensions:
            continue
        try:
            unused = [item for item in read_examples(file, source, counts=Counter()) if item.text not in texts]
        except UserError:
            unused = []
        hint = f"if it is a split, use {source.location},{split}={file.name}"
        if len(labels & {label for item in unused for label in item.labels}) > 1:
            raise UserError(f"{file} has labeled examples of this task; {hint}, and otherwise move it")
        log.warning("%s is not read; %s", file, hint)
