"""The layout of a fine-tuning output directory. Each seed is written atomically, so a crash loses at most one."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from finetune.inference.base import METADATA_FILE, ModelMetadata
from finetune.settings import FinetuneSettings
from lugha_core.errors import wrap_read_errors
from lugha_core.io.atomic import read_json, write_directory_atomic, write_json
from lugha_core.io.manifest import MANIFEST_FILE, delete_recorded, move_recorded, track_writes, write_manifest

_SEED_FILE, _RECORD_FILE, _LOG_PROBS_FILE = "seed.json", "record.json", "probabilities.npz"


class SeedWriter:
    def __init__(self, directory: Path) -> None:
        self._directory, self.model_directory = directory, directory / "model"

    def save_results(self, record: dict[str, Any], log_probs: dict[str, np.ndarray]) -> None:
        arrays: dict[str, Any] = {split: array.astype(np.float32) for split, array in log_probs.items()}
        np.savez(self._directory / _LOG_PROBS_FILE, **arrays)
        write_json(self._directory / _RECORD_FILE, record)
        write_json(self.model_directory / _SEED_FILE, record["seed"])
        # Each model has its own manifest, so that a copy of it is checked too.
        for directory in [path.parent for path in self.model_directory.rglob(METADATA_FILE)]:
            if not (directory / MANIFEST_FILE).exists():
                write_manifest(directory, sorted(filter(Path.is_file, directory.iterdir())))


class SeedStore:
    def __init__(self, directory: Path) -> None:
        self._directory, self._best_model = directory, directory / "model"

    def read_record(self, seed: int) -> dict[str, Any] | None:
        path = self._get_directory(seed) / _RECORD_FILE
        return read_json(path) if path.exists() else None

    def read_log_probs(self, seed: int) -> dict[str, np.ndarray]:
        """The first task's log-probabilities, by split."""
        path = self._get_directory(seed) / _LOG_PROBS_FILE
        with wrap_read_errors(path), np.load(path) as arrays:
            return dict(arrays)

    def read_settings(self) -> FinetuneSettings | None:
        """The resolved settings of a finished seed, if there is one."""
        models = [self._best_model, *self._directory.glob("seeds/[0-9]*/model")]
        return next((ModelMetadata.read(model).settings for model in models if _read_seed(model) is not None), None)

    def find_model(self, seed: int) -> Path | None:
        candidates = (self._best_model, self._get_directory(seed) / "model")
        return next((model for model in candidates if _read_seed(model) == seed), None)

    @contextmanager
    def open_writer(self, seed: int) -> Iterator[SeedWriter]:
        """Also records the seed's predictions and logs, if this is a worker process."""
        with track_writes(self._directory), write_directory_atomic(self._get_directory(seed)) as directory:
            yield SeedWriter(directory)

    def prune_checkpoints(self, ranked_seeds: list[int], max_gigabytes: float) -> None:
        """Move the first seed's model to `model`, and delete the others that exceed `max_gigabytes` in total."""
        best, remaining_bytes = self._best_model, max_gigabytes * 1e9
        if ranked_seeds and (new_best := self.find_model(ranked_seeds[0])) and new_best != best:
            if (previous_seed := _read_seed(best)) is not None:
                move_recorded(best, self._get_directory(previous_seed) / "model")
            move_recorded(new_best, best)
        for seed in ranked_seeds:
            model = self.find_model(seed)
            remaining_bytes -= sum(file.lstat().st_size for file in model.rglob("*")) if model else 0
            if model is None or (remaining_bytes < 0 and model != best):
                # The seed file is deleted first, so that a partly deleted model is never found.
                delete_recorded(self._get_directory(seed) / "model" / _SEED_FILE)
                delete_recorded(self._get_directory(seed) / "model")

    def delete_vocabulary_checkpoints(self) -> None:
        """The fine-tuned model supersedes the checkpoints with an extended vocabulary."""
        delete_recorded(self._directory / "vocabulary", keep=re.compile(r".*/(words\.csv|sweep\.json)"))

    def _get_directory(self, seed: int) -> Path:
        return self._directory / "seeds" / str(seed)


def _read_seed(model_directory: Path) -> int | None:
    return read_json(path) if (path := model_directory / _SEED_FILE).exists() else None
