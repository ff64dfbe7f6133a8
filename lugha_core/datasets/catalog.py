"""Built-in tasks, downloaded from their publishers at a pinned commit."""

import json
import os
import re
from dataclasses import dataclass, field
from functools import cache, partial
from importlib.resources import files
from pathlib import Path

from lugha_core.errors import UserError, make_unknown_name_error
from lugha_core.io.download import get_cache_directory, retry_download


@dataclass(frozen=True)
class CatalogEntry:
    license: str
    citation: str
    urls: dict[str, str]
    """By file name, as is `sha256`."""
    sha256: dict[str, str]
    class_names: dict[str, str]
    """Display names of numeric labels."""
    options: dict[str, str] = field(default_factory=dict)
    """Defaults for the options of the TASK argument."""
    local_directory: str | None = None
    """Another name of the task's directory under `$LUGHA_DATA/tasks`."""


@cache
def load_catalog() -> dict[str, CatalogEntry]:
    catalog = {}
    for family, spec in json.loads(files(__package__).joinpath("catalog.json").read_bytes()).items():
        if "languages" not in spec:  # A single task, with its own repository and license.
            urls, options = (
                {name: spec["url"] + name for name in spec["sha256"]},
                {key: spec[key] for key in ("kind", "language")},
            )
            catalog[family] = CatalogEntry(
                spec["license"], spec["citation"], urls, spec["sha256"], {}, options, spec["local_directory"]
            )
            continue
        codes = {language: language for language in spec["languages"].split()} | spec.get("aliases", {})
        for language, code in codes.items():
            has_train = language not in spec.get("without_train", ())
            paths = [path.format(code) for path in spec["files"] if has_train or "train" not in path]
            urls = {Path(path).name: spec["url"] + path for path in paths}
            sha256, class_names = spec["sha256"].get(code, {}), spec.get("class_names", {})
            catalog[f"{family}/{language}"] = CatalogEntry(
                spec["license"], spec["citation"], urls, sha256, class_names, spec.get("options", {})
            )
    return catalog


def locate_builtin_task(name: str) -> tuple[Path, CatalogEntry | None]:
    """Find the task's directory under `$LUGHA_DATA`, or else download it into the cache."""
    if directory := _find_local_copy(name):
        return directory, load_catalog().get(name)
    if re.match(r"\w+=", name):
        raise UserError(f"{name} is an option without its task; in a YAML list, put the two in quotes")
    if name not in load_catalog():
        name_error = make_unknown_name_error("task", name, load_catalog())
        raise UserError(f"{name} does not exist as a file or directory, and is an {name_error}")
    import pooch

    entry, directory = load_catalog()[name], get_cache_directory() / "tasks" / name
    pooch.get_logger().setLevel("WARNING")
    for file, url in entry.urls.items():
        try:
            retry_download(f"{name} from {url}", partial(pooch.retrieve, url, entry.sha256.get(file), file, directory))
        except UserError as error:
            raise UserError(f"{error}; without a network, put its files in $LUGHA_DATA/tasks/{name}") from None
    return directory, entry


def needs_download(name: str) -> bool:
    if _find_local_copy(name) or name not in load_catalog():
        return False
    return not all((get_cache_directory() / "tasks" / name / file).exists() for file in load_catalog()[name].urls)


def _find_local_copy(name: str) -> Path | None:
    root, entry = os.environ.get("LUGHA_DATA"), load_catalog().get(name)
    names = [name, entry.local_directory] if entry and entry.local_directory else [name]
    paths = [Path(root, "tasks", item) for item in names] if root else []
    return next((path for path in paths if path.is_dir()), None)
