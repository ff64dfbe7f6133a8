"""The TASK argument: a location and its options, such as `reviews.csv,text=review,label=stars`."""

import re
from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path

from lugha_core.datasets.catalog import CatalogEntry, load_catalog, locate_builtin_task, needs_download
from lugha_core.errors import UserError
from lugha_core.io.download import HUB_PREFIX, download_labeled_dataset
from lugha_core.io.files import get_file_extension, list_visible_entries
from lugha_core.runs.output_directory import is_output_directory
from lugha_core.runs.progress import log
from lugha_core.runs.settings import Count, Language, parse_settings
from lugha_core.tasks import get_task_type

SPLIT_PATTERNS = {"train": "train(ing)?", "dev": "dev|devel|development|val|valid|validation", "test": "test(ing)?"}
OPTION_SEPARATOR = r",(?=\w+=)"
_SHARD_SUFFIX = re.compile(r"-\d+-of-\d+")


@dataclass(frozen=True)
class TaskSource:
    """The options are part of the argument, so every command and study reads a task in the same way."""

    location: str
    kind: str | None = None
    text: str | None = None
    """A column name or number. `+` joins several, here and in `label`."""
    text_pair: str | None = None
    """The column with the second text of a sentence pair."""
    label: str | None = None
    train: str | None = None
    """The split's file, relative to the directory."""
    dev: str | None = None
    test: str | None = None
    language: Language | None = None
    encoding: str | None = None
    sample: Count | None = None
    """Use a fixed random sample of at most this many examples of each split."""

    def __post_init__(self) -> None:
        if self.kind is not None:
            get_task_type(self.kind)

    @classmethod
    def parse(cls, argument: str) -> "TaskSource":
        location, *options = [argument] if Path(argument).exists() else re.split(OPTION_SEPARATOR, argument)
        values = dict(option.split("=", 1) for option in options) | {"location": location}
        if (entry := load_catalog().get(location)) and not Path(location).exists():
            # `label` selects one column of a treebank, and the kind is then inferred from that column.
            values = {
                key: value for key, value in entry.options.items() if key != "kind" or "label" not in values
            } | values
        return parse_settings(cls, values)

    @property
    def path(self) -> Path:
        return Path(self.location).expanduser()

    @property
    def name(self) -> str:
        name, path = self.location.removeprefix(HUB_PREFIX), self.path
        if path.exists():
            name = "/".join(part for part in path.parts[-2:] if part not in ("..", path.anchor)) or path.resolve().name
        name = f"{name} ({self.label})" if self.label else name
        return f"{name} (sample of {self.sample})" if self.sample else name

    @property
    def is_word_level(self) -> bool | None:
        return get_task_type(self.kind).is_word_level if self.kind else None

    @property
    def is_built_in(self) -> bool:
        return not (self.location.startswith(HUB_PREFIX) or self.path.exists())

    @property
    def known_language(self) -> str | None:
        return self.language or (self.location.rpartition("/")[2] if self.is_built_in else None)

    @property
    def needs_network(self) -> bool:
        return needs_download(self.location) if self.is_built_in else self.location.startswith(HUB_PREFIX)

    def locate_files(self) -> tuple[Path, CatalogEntry | None]:
        if self.is_built_in:
            return locate_builtin_task(self.location)
        return download_labeled_dataset(self.location) if self.needs_network else self.path, None

    def has_split_files(self) -> bool:
        files = [file.relative_to(self.path) for file in self.path.rglob("*") if file.is_file()]
        return any(matches_split(split, file) for split in SPLIT_PATTERNS for file in files)

    def find_split_files(self, directory: Path, preferred_extensions: Container[str]) -> dict[str, list[Path]]:
        """Subdirectories are searched only if `directory` itself has no training file."""

        def select_files(split: str, candidates: list[Path]) -> list[Path]:
            matches = [file for file in candidates if file.is_file() and [file] not in explicit_files.values()]
            matches = [file for file in matches if matches_split(split, file.relative_to(directory))]
            matches = [file for file in matches if get_file_extension(file) in preferred_extensions] or matches
            if len({_SHARD_SUFFIX.sub("", str(file)) for file in matches}) > 1:
                names = ", ".join(str(file.relative_to(directory)) for file in matches)
                hint = f"choose one, as in {directory},{split}=FILE"
                raise UserError(f"{directory} has several {split} files ({names}); {hint}")
            return matches

        explicit_files = {split: [directory / name] for split in SPLIT_PATTERNS if (name := getattr(self, split))}
        entries = list_visible_entries(directory)
        subdirectories = [entry for entry in entries if entry.is_dir() and not is_output_directory(entry)]
        nested_entries = [entry for subdirectory in subdirectories for entry in list_visible_entries(subdirectory)]
        has_train, files = self.train or select_files("train", entries), {}
        for split in SPLIT_PATTERNS:
            if matches := explicit_files.get(split) or select_files(split, entries):
                files[split] = matches
            elif not has_train and (matches := select_files(split, nested_entries)):
                log.info("The %s split of %s is %s", split, self.location, matches[0].relative_to(directory))
                files[split] = matches
        if not files.keys() & {"train", "test"}:
            hint = f"name it, as in {self.location},train=FILE"
            raise UserError(f"{directory} has no training file, such as train.csv; {hint}")
        if len({matches[0] for matches in files.values()}) < len(files):
            raise UserError(f"{directory}: a file name must contain only one of train, dev and test")
        return files


def matches_split(split: str, file: Path) -> bool:
    return re.search(rf"(?<![a-z])({SPLIT_PATTERNS[split]})(?![a-z])", str(file).lower()) is not None
