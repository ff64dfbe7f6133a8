"""The entry function of `lugha ensemble`, which combines finished runs on one task without training."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from finetune.experiment.evaluator import LEAK_SUFFIX, Evaluator
from finetune.experiment.model_card import write_model_card
from finetune.experiment.seed_store import SeedStore
from finetune.inference.base import ModelMetadata
from finetune.inference.ensemble import average_probabilities, create_ensemble_directory
from lugha_core.errors import UserError
from lugha_core.evaluation.predictions import Predictions, build_scored_mask, read_predictions
from lugha_core.io.hashing import hash_json
from lugha_core.runs.integrity import make_damage_error
from lugha_core.runs.output_directory import Summary, find_output_damage, open_output_directory, read_summary
from lugha_core.runs.progress import log
from lugha_core.runs.settings import validate_settings

_TASK_INFO_KEYS = ("task", "task_fingerprint", "language", "licence", "citation", "examples", "test_examples_in_train")
_SPLITS = ("dev", "test")
_EM_ITERATIONS = 200


@dataclass(frozen=True)
class EnsembleSettings:
    runs: list[str]
    weights: Literal["dev", "equal"] = "dev"
    """How the runs are weighted. The seeds of one run always have equal weights."""
    name: str | None = None


class _MemberRun:
    def __init__(self, name: str) -> None:
        self.directory, store = Path(name), SeedStore(Path(name))
        self.summary = read_summary(self.directory) or {}
        if self.summary.get("stage") not in ("finetune", "ensemble"):
            nested_runs = sorted(self.directory.glob("finetune/*/*"))
            hint = f"; name the runs inside it, such as {nested_runs[0]}" if nested_runs else ""
            raise UserError(f"{name} is not the finished output of `lugha finetune`{hint}")
        if damage := find_output_damage(self.directory):
            raise make_damage_error(damage)
        # Seeds whose model was pruned are excluded, so that `lugha predict` reproduces the evaluated predictions.
        records = self.summary["seeds"]
        self.models = {record["seed"]: path for record in records if (path := store.find_model(record["seed"]))}
        self.records = [record for record in records if record["seed"] in self.models]
        if not self.models:
            raise UserError(f"{name} no longer holds its model")
        if len(self.models) < len(records):
            log.warning("%s kept %d of its seeds' models; a higher keep_gb keeps more", name, len(self.models))
        self.metadata = ModelMetadata.read(next(iter(self.models.values())))
        by_seed = [store.read_log_probs(seed) for seed in self.models]
        self.log_probs = {split: average_probabilities([arrays[split] for arrays in by_seed]) for split in _SPLITS}

    def read_predictions(self, split: str) -> Predictions:
        return read_predictions(self.directory, self.summary, split, self.records[0]["seed"])


def ensemble(settings: EnsembleSettings, output_directory: str | Path, *, overwrite: bool = False) -> Summary:
    """Average the runs' probabilities for each word or text, with weights fitted on dev."""
    settings, path = validate_settings(settings), Path(output_directory)
    runs = [_MemberRun(name) for name in settings.runs]
    if sum(len(run.models) for run in runs) < 2:
        raise UserError("an ensemble needs at least two models: pass several runs, or one with several seeds")
    for run in runs:
        if run.summary["task_fingerprint"] != runs[0].summary["task_fingerprint"]:
            raise UserError(f"{runs[0].directory} and {run.directory} were not scored on the same task")
    inputs = {"runs": [hash_json(run.records) for run in runs]}
    with open_output_directory(
        path, "ensemble", settings, inputs, sources=settings.runs, overwrite=overwrite
    ) as output:
        return output.summary or output.finish(_combine_runs(settings, runs, path))


def fit_mixture_weights(likelihoods: np.ndarray) -> np.ndarray:
    """Maximum-likelihood weights by EM. `likelihoods` has a row for each model and a column for each gold label."""
    weights, likelihoods = np.full(len(likelihoods), 1 / len(likelihoods)), likelihoods.clip(min=1e-12)
    for _ in range(_EM_ITERATIONS):
        weights = weights * (likelihoods / (weights @ likelihoods)).mean(axis=1)
    return weights


def _combine_runs(settings: EnsembleSettings, runs: list[_MemberRun], output_directory: Path) -> Summary:
    evaluator, store = _build_evaluator(runs), SeedStore(output_directory)
    weights = _fit_run_weights(runs, evaluator) if settings.weights == "dev" else [1 / len(runs)] * len(runs)
    if not (record := store.read_record(0)):
        log_probs = {split: average_probabilities([run.log_probs[split] for run in runs], weights) for split in _SPLITS}
        scores = evaluator.save_predictions(log_probs, output_directory, 0)
        member_records = [item for run in runs for item in run.records]
        record = {
            "seed": 0,
            "dev_score": evaluator.get_dev_score(scores),
            **{key: sum(item[key] for item in member_records) for key in ("train_seconds", "parameters")},
            "examples_per_second": 1 / sum(1 / item["examples_per_second"] for item in member_records),
            "tasks": [scores],
        }
        models = [model for run in runs for model in run.models.values()]
        model_weights = [
            weight / len(run.models) for run, weight in zip(runs, weights, strict=True) for _ in run.models
        ]
        with store.open_writer(0) as writer:
            directories = create_ensemble_directory(writer.model_directory, runs[0].metadata, model_weights)
            for model, directory in zip(models, directories, strict=True):
                shutil.copytree(model, directory)
            writer.save_results(record, log_probs)
    store.prune_checkpoints([0], 0)
    members = [
        {"model": run.summary["model"].removesuffix(LEAK_SUFFIX), "seeds": list(run.models), "weight": weight}
        for run, weight in zip(runs, weights, strict=True)
    ]
    name = settings.name or f"ensemble of {', '.join(member['model'] for member in members)}"
    results = evaluator.aggregate_seeds(name, [record]) | {"members": members, "other_tasks": []}
    write_model_card(output_directory / "model", results, output_directory / "model")
    return results


def _build_evaluator(runs: list[_MemberRun]) -> Evaluator:
    metadata, tests = runs[0].metadata, [run.read_predictions("test") for run in runs]
    info = {key: runs[0].summary[key] for key in _TASK_INFO_KEYS}
    info["leaked_share"] = max(run.summary["leaked_share"] or 0 for run in runs) or None
    masks = {split: build_scored_mask([run.summary for run in runs], split) for split in _SPLITS}
    info["unscored_indices"] = {split: np.flatnonzero(~mask).tolist() for split, mask in masks.items() if not all(mask)}
    info["derived_splits"] = runs[0].summary.get("derived_splits", [])
    leaked = [run.summary for run in runs if run.summary["leaked_share"]]
    info["has_sentence_index"] = all(summary.get("has_sentence_index", True) for summary in leaked)
    info["official_split"] = any(run.summary.get("official_split", True) for run in runs)
    info["dropped_train_examples"] = min(run.summary.get("dropped_train_examples", 0) for run in runs)
    dev, unseen = runs[0].read_predictions("dev").examples, np.all([test.unseen for test in tests], axis=0)
    constrained = metadata.settings.decoding == "valid"
    return Evaluator(metadata.task_type, metadata.labels, dev, tests[0].examples, unseen, constrained, info)


def _fit_run_weights(runs: list[_MemberRun], evaluator: Evaluator) -> list[float]:
    gold, select = list(map(evaluator.task_type.get_gold, evaluator.dev)), evaluator.task_type.select_gold_probabilities
    likelihoods = [select(np.exp(run.log_probs["dev"].astype(np.float64)), gold, evaluator.labels) for run in runs]
    return fit_mixture_weights(np.array(likelihoods)).tolist()
