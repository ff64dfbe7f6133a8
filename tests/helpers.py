"""Paths and functions that tests share."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from finetune import FinetuneSettings, Predictor, finetune
from lugha_core.datasets.loading import load_task_dataset
from lugha_core.models.hardware import select_device

ROOT = Path(__file__).parents[1]
SAMPLE = ROOT / "configs" / "quickstart"
TEXT = str(SAMPLE / "text")
TASKS = [str(SAMPLE / name) for name in ("ner", "pos", "topics")]
LUGHA = str(Path(sys.executable).with_name("lugha"))

CPU = torch.device("cpu")
NER, POS, TOPICS = TASKS
cpu_only = pytest.mark.skipif(select_device() != CPU, reason="checks behavior that is specific to the CPU")
seeded = settings(derandomize=True, deadline=None)


def run_cli(*arguments, **options):
    return subprocess.run([LUGHA, *map(str, arguments)], capture_output=True, text=True, **options)


def write_file(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return str(path)


def load_saved_predictions(directory, seed=0):
    lines = (Path(directory) / f"predictions/test-seed-{seed}.jsonl").read_text().split("\n")
    return [json.loads(line)["predicted"] for line in lines[:-1]]


def predict_test_split(directory, task, backbone=None):
    """The output of `predict` for a task's test split, in the form of `load_saved_predictions`."""
    results = Predictor(directory, backbone).predict(load_task_dataset(task).test)
    return [
        [word["label"] for word in row["words"]] if "words" in row else row.get("label", row.get("labels"))
        for row in results
    ]


def run_finetune(model, task, directory, overwrite=False, **changes):
    defaults = {"seeds": 1, "precision": "fp32", "unlabelled_words": 0}
    return finetune(FinetuneSettings(str(model), task, **defaults | changes), directory, overwrite=overwrite)
