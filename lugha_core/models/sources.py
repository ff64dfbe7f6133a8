"""Resolving a model or tokenizer name without importing torch."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from lugha_core.errors import UserError
from lugha_core.io.atomic import read_json
from lugha_core.io.hashing import hash_files
from lugha_core.runs.output_directory import is_output_directory, read_summary, require_finished

ALIASES = {
    "xlm-r": "FacebookAI/xlm-roberta-base",
    "mbert": "google-bert/bert-base-multilingual-cased",
    "afroxlmr": "Davlan/afro-xlmr-base",
}
WARM_START_CONFIG_KEY = "attends_to_neighbours"
_SAVED_FILE_NAME = re.compile(
    r"(config|tokenizer|tokenizer_config)\.json|vocab\.(txt|json)|(sentencepiece\.bpe|spiece|spm|tokenizer)\.model"
    r"|(model|additions|discriminator_head|language_adapter)\.safetensors"
)


@dataclass(frozen=True)
class EncoderProvenance:
    has_warm_start: bool = False
    """Whether this encoder, or one from which it derives, was initialized by the warm start."""
    corpora: tuple[dict[str, Any], ...] = ()
    """The stored locations of the pretraining corpora, if the run that wrote this directory used the warm start."""


@dataclass(frozen=True)
class ModelSource:
    location: str
    """The argument for `from_pretrained`."""
    fingerprint: str

    @classmethod
    def resolve(cls, name: str) -> Self:
        """`name` is a directory, an alias or a Hub name. A study or fine-tuning output resolves to its model."""
        if not Path(name).expanduser().is_dir():
            name = ALIASES.get(name, name)
            return cls(name, f"{name}@{_download_file(name, 'config.json').parent.name}")
        directory = _find_model_directory(name)
        if (directory / "labeller.json").exists() and not (directory / "config.json").exists():
            raise UserError(
                f"{name} holds a baseline, an adapter or several models, not one encoder. Use --adapter-from to "
                "continue an adapter, or --folds 1 to train one encoder"
            )
        patterns = ("config.json", "tokenizer*", "vocab*", "*.model", "*.safetensors")
        files = sorted(file for pattern in patterns for file in directory.glob(pattern) if file.is_file())
        if is_output_directory(directory) or (directory / "labeller.json").exists():
            # A user's file must not change the fingerprint, or a study would redo the jobs that depend on it.
            files = [file for file in files if _SAVED_FILE_NAME.fullmatch(file.name)]
        if not files:
            raise UserError(f"{directory} holds no model or tokenizer")
        return cls(str(directory), hash_files(files))

    @classmethod
    def from_adapter(cls, name: str) -> Self:
        """`name` is the output of `lugha pretrain --language-adapter` or of `lugha finetune --adapter`."""
        directory = _find_model_directory(name)
        if not (files := [*directory.glob("language_adapter.safetensors"), *directory.glob("additions.safetensors")]):
            raise UserError(f"{name} holds no adapter")
        return cls(str(directory), hash_files(files))

    @property
    def provenance(self) -> EncoderProvenance:
        summary, config_path = read_summary(Path(self.location)) or {}, self.get_file("config.json")
        if summary.get("warm_start"):
            return EncoderProvenance(True, tuple(summary.get("corpora", {}).values()))
        return EncoderProvenance(config_path.exists() and bool(read_json(config_path).get(WARM_START_CONFIG_KEY)))

    def get_file(self, name: str) -> Path:
        return Path(self.location) / name if Path(self.location).is_dir() else _download_file(self.location, name)


def require_hub_weights(name: str) -> None:
    """Check that the Hub model `name` has weights that `load_model` accepts, usually without downloading them."""
    from huggingface_hub import file_exists

    source, file_name = ModelSource.resolve(name), "model.safetensors"
    if source.get_file("config.json").with_name(file_name).exists():
        return
    with suppress(Exception):  # Loading reports a network error.
        if file_exists(source.location, file_name):
            return
    # The weights may be sharded, or in the Hub's automatic conversion of a pickle, which transformers finds.
    from transformers import AutoModel

    from lugha_core.models.loading import load_model

    load_model(AutoModel, source.location)


def _find_model_directory(name: str) -> Path:
    require_finished(directory := Path(name).expanduser())
    stage = (read_summary(directory) or {}).get("stage", "")
    if subdirectory := {"finetune": "model", "ensemble": "model", "run": "pretrain"}.get(stage):
        require_finished(directory := directory / subdirectory)
    return directory


def _download_file(repository: str, name: str) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, name))
    except Exception as error:  # Its HTTP clients, which differ between versions, share no base class.
        reason = f"its {name} cannot be fetched from the Hub ({type(error).__name__})"
        raise UserError(f"{repository} is not a directory, and {reason}") from None
