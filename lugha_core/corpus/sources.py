"""The registry of corpus sources, by the prefix of the argument."""

import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lugha_core.corpus.annotations import Annotation, detect_annotation
from lugha_core.corpus.documents import batch_documents
from lugha_core.datasets.loading import load_task_dataset
from lugha_core.datasets.source import TaskSource
from lugha_core.errors import UserError
from lugha_core.io.atomic import write_text_atomic
from lugha_core.io.download import (
    HUB_PREFIX,
    download_hub_dataset,
    download_url,
    download_url_list,
    get_cache_directory,
)
from lugha_core.io.hashing import hash_json
from lugha_core.text.languages import MACROLANGUAGES, get_iso_codes

TASK_PREFIX = "task:"
_HPLT_URL = "https://data.hplt-project.org/three/sorted"
# The wikis whose code is not their language's ISO code.
_WIKI_CODES = {
    **{"bho": "bh", "cbk": "cbk-zam", "egl": "eml", "fil": "tl", "gsw": "als", "lzh": "zh-classical"},
    **{"nan": "zh-min-nan", "nb": "no", "nrf": "nrm", "rup": "roa-rup", "sgs": "bat-smg", "vro": "fiu-vro"},
    "yue": "zh-yue",
}


@dataclass(frozen=True)
class SourceSpec:
    """Both functions take the argument without its `prefix`. `resolve` returns a local file, directory or glob."""

    prefix: str
    needs_network: Callable[[str], bool]
    resolve: Callable[[str], Path]


def _download_hub_corpus(name: str) -> Path:
    def save_documents(rows: Any, directory: Path) -> None:
        try:
            for index, batch in enumerate(batch_documents((row["text"] or "", row.get("url")) for row in rows)):
                batch.write_parquet(directory / f"{index:06d}.parquet")
        except KeyError:
            raise UserError(f"{name} has no `text` column") from None

    return download_hub_dataset(HUB_PREFIX + name, "data-sets", save_documents, split="train")


def _download_wikipedia(code: str) -> Path:
    """A wiki's code is its language's shortest ISO code, or a name of its own such as `simple` or `zh-yue`."""
    short_code = code if code in _WIKI_CODES.values() else _shorten_code(code)
    return _download_hub_corpus(f"wikimedia/wikipedia:20231101.{_WIKI_CODES.get(short_code, short_code)}")


def _shorten_code(code: str) -> str:
    """`zul` and `zul_Latn` become `zu`, and `swh` its macrolanguage `sw`. Any other name is unchanged."""
    iso_codes = get_iso_codes([code]) if re.fullmatch(r"[a-z]{3}(_[A-Z][a-z]{3})?", code) else []
    return MACROLANGUAGES.get(iso_codes[0], iso_codes[0]) if iso_codes else code


def _download_hplt(code: str) -> Path:
    if not re.fullmatch(r"[a-z]{3}_[A-Z][a-z]{3}", code):
        raise UserError(f"hplt:{code} needs an ISO 639-3 code and a script, as in hplt:zul_Latn")
    return download_url_list(f"{os.environ.get('LUGHA_HPLT_URL', _HPLT_URL)}/{code}.map")


def _export_training_texts(task: str) -> Path:
    source = TaskSource.parse(task)
    if source.path.is_file() and detect_annotation(source.path) is Annotation.HELD_OUT:
        raise UserError(f"{source.path} is {Annotation.HELD_OUT.value}; pass the task's directory to {TASK_PREFIX}")
    texts = [example.text for example in load_task_dataset(task).require_trainable().train]
    path = get_cache_directory() / "task-texts" / f"{hash_json(texts)}.jsonl"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_text_atomic(path, (json.dumps({"text": text}, ensure_ascii=False) + "\n" for text in texts))
    return path


# The first matching prefix applies, so local paths come last.
SOURCES = [
    SourceSpec("http://", lambda _: True, lambda address: download_url(f"http://{address}")),
    SourceSpec("https://", lambda _: True, lambda address: download_url(f"https://{address}")),
    SourceSpec(HUB_PREFIX, lambda _: True, _download_hub_corpus),
    SourceSpec("mc4:", lambda _: True, lambda code: _download_hub_corpus(f"allenai/c4:{_shorten_code(code)}")),
    SourceSpec("fineweb-2:", lambda _: True, lambda code: _download_hub_corpus(f"HuggingFaceFW/fineweb-2:{code}")),
    SourceSpec("wikipedia:", lambda _: True, _download_wikipedia),
    SourceSpec("hplt:", lambda _: True, _download_hplt),
    SourceSpec(TASK_PREFIX, lambda task: TaskSource.parse(task).needs_network, _export_training_texts),
    SourceSpec("", lambda _: False, lambda path: Path(path).expanduser()),
]


def split_source_options(source: str) -> tuple[str, dict[str, str]]:
    """Parse `LOCATION[,encoding=NAME][,language=CODE]`. The options of a task belong to its location."""
    if source.startswith(TASK_PREFIX) or os.path.exists(source):  # noqa: PTH110
        return source, {}
    location, *options = re.split(r",(?=(?:encoding|language)=)", source)
    return location, dict(option.split("=", 1) for option in options)


def needs_network(source: str) -> bool:
    spec = next(spec for spec in SOURCES if source.startswith(spec.prefix))
    return spec.needs_network(source.removeprefix(spec.prefix))


def resolve_source(source: str) -> Path:
    spec = next(spec for spec in SOURCES if source.startswith(spec.prefix))
    return spec.resolve(source.removeprefix(spec.prefix))
