import json
import shutil
import subprocess
import time
import unicodedata
from dataclasses import replace

import numpy as np
import pytest
from helpers import (
    LUGHA,
    NER,
    POS,
    SAMPLE,
    TOPICS,
    cpu_only,
    load_saved_predictions,
    predict_test_split,
    run_cli,
    run_finetune,
    write_file,
)
from transformers import AutoModelForTokenClassification, pipeline

from finetune import Experiment, FinetuneSettings, Predictor, finetune
from finetune.encoder import recipes
from finetune.experiment.seed_store import SeedStore
from finetune.inference.base import ModelMetadata
from lugha_core.datasets.loading import load_task_dataset
from lugha_core.errors import UserError
from lugha_core.io.manifest import move_recorded
from lugha_core.runs.settings import parse_settings, read_yaml
from pretrain import pretrain


@pytest.fixture(scope="module")
def pos_run(encoder, tmp_path_factory):
    directory = tmp_path_factory.mktemp("pos_run")
    settings = FinetuneSettings(encoder, POS, seeds=1, epochs=4, precision="fp32")
    return settings, directory, finetune(settings, directory)


def test_summary_score_matches_saved_predictions(pos_run):
    _, directory, summary = pos_run
    records = map(json.loads, (directory / "predictions/test-seed-0.jsonl").read_text().split("\n")[:-1])
    pairs = [pair for record in records for pair in zip(record["tags"], record["predicted"], strict=True)]
    accuracy = np.mean([gold == predicted for gold, predicted in pairs])
    assert summary["test"]["accuracy"]["mean"] == pytest.approx(accuracy)
    assert accuracy > 0.45


def test_saved_tagger_loads_in_transformers_pipeline(pos_run):
    tokens = pipeline("token-classification", str(pos_run[1] / "model"))("Juma anasoma .")
    assert "PUNCT" in {token["entity"] for token in tokens}


def test_predict_command_reproduces_saved_predictions(pos_run):
    lines = run_cli("predict", pos_run[1], f"{POS}/test.txt").stdout.splitlines()
    actual = [[word["label"] for word in json.loads(line)["words"]] for line in lines]
    assert actual == load_saved_predictions(pos_run[1])


@cpu_only
def test_test_split_does_not_affect_training(pos_run, tmp_path):
    settings, directory, summary = pos_run
    shutil.copytree(POS, tmp_path / "task")
    write_file(tmp_path / "task/test.txt", "Neno NEW\njipya NOUN\n")
    assert finetune(replace(settings, task=str(tmp_path / "task")), tmp_path / "run")["dev"] == summary["dev"]
    weights_file = "model/model.safetensors"
    assert (tmp_path / "run" / weights_file).read_bytes() == (directory / weights_file).read_bytes()


def test_higher_seed_count_extends_finished_run(pos_run, tmp_path):
    settings, directory, summary = pos_run
    extended = finetune(replace(settings, seeds=2), shutil.copytree(directory, tmp_path / "run"))
    assert extended["seeds"][0] == summary["seeds"][0]
    assert extended["seeds"][1]["dev"] != summary["seeds"][0]["dev"]
    assert extended["test"]["accuracy"]["deviation"] is not None


@pytest.mark.parametrize("model_path", ["model", "seeds/0/model"])
def test_added_seeds_keep_the_defaults_of_finished_seeds(model_path, tiny_xlm_roberta, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(recipes.COMMON_DEFAULTS, "schedule", "constant")
        run_finetune(tiny_xlm_roberta, POS, tmp_path, epochs=1)
    if model_path != "model":  # As after a kill before the best seed's model was moved.
        (tmp_path / "summary.json").unlink()
        move_recorded(tmp_path / "model", tmp_path / model_path)
    run_finetune(tiny_xlm_roberta, POS, tmp_path, epochs=1, seeds=2)
    for seed in (0, 1):
        assert ModelMetadata.read(SeedStore(tmp_path).find_model(seed)).settings.schedule == "constant"
    assert read_yaml(tmp_path / "config.yaml")["schedule"] == "constant"
    run_finetune(tiny_xlm_roberta, POS, tmp_path, epochs=2, overwrite=True)
    assert read_yaml(tmp_path / "config.yaml")["schedule"] == "linear"


def test_moved_or_renamed_model_is_not_retrained(pos_run, tmp_path):
    settings, directory, summary = pos_run
    moved = shutil.copytree(settings.model, tmp_path / "moved")
    actual = finetune(replace(settings, model=str(moved), name="mpya"), shutil.copytree(directory, tmp_path / "run"))
    assert (actual["model"], actual["seeds"]) == ("mpya", summary["seeds"])


@pytest.mark.parametrize("unlabelled_words", [None, 0])
def test_vote_start_run_is_recognized_from_own_config(unlabelled_words, encoder, tmp_path):
    summary = run_finetune(encoder, TOPICS, tmp_path, epochs=1, unlabelled_words=unlabelled_words)
    stored = parse_settings(FinetuneSettings, read_yaml(tmp_path / "config.yaml"))
    assert stored.vote_start and stored.unlabelled_words == 0
    assert finetune(stored, tmp_path) == summary


def test_finished_seeds_survive_sigkill(encoder, tmp_path):
    arguments = ["finetune", encoder, POS, "--seeds", "3", "--epochs", "6", "--out", str(tmp_path)]
    with subprocess.Popen([LUGHA, *arguments], stderr=subprocess.DEVNULL) as process:
        while not (tmp_path / "seeds/0").exists() and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    assert not (tmp_path / "summary.json").exists()
    first_record = json.loads((tmp_path / "seeds/0/record.json").read_text())
    summary = finetune(FinetuneSettings(encoder, POS, seeds=3, epochs=6), tmp_path)
    assert [record["seed"] for record in summary["seeds"]] == [0, 1, 2]
    assert summary["seeds"][0]["train_seconds"] == first_record["train_seconds"]
    assert predict_test_split(tmp_path, POS) == load_saved_predictions(tmp_path, summary["best_seed"])


def test_leaked_encoder_is_rejected_unless_allowed(make_pretrain_settings, tmp_path):
    leaked_text = "\n\n".join(example.text for example in load_task_dataset(NER).test[::2])
    corpora = make_pretrain_settings().corpora | {"leak": [write_file(tmp_path / "leak.txt", leaked_text)]}
    pretrain(make_pretrain_settings(corpora=corpora, steps=1), tmp_path / "encoder")
    with pytest.raises(UserError, match=f"--exclude {SAMPLE / 'ner'}"):
        run_finetune(tmp_path / "encoder", NER, tmp_path / "run")
    summary = run_finetune(tmp_path / "encoder", NER, tmp_path / "run", epochs=1, allow_leak=True)
    assert summary["model"].endswith("[leaked]") and 0.4 < summary["leaked_share"] < 0.6
    assert "test_unseen" in summary and 0.3 < summary["unseen_test_examples"] / summary["examples"]["test"] < 0.6


@pytest.fixture
def overlapping_task(tmp_path):
    """A POS task whose training split contains ten test sentences of the NER task."""
    directory = shutil.copytree(POS, tmp_path / "overlapping")
    sentences = ["".join(f"{word} NOUN\n" for word in example.words) for example in load_task_dataset(NER).test[:10]]
    write_file(directory / "train.txt", "\n".join([*sentences, (directory / "train.txt").read_text()]))
    return str(directory)


def test_training_split_cannot_leak_test_split_of_other_task(encoder, overlapping_task, tmp_path):
    held_out = {example.text for example in load_task_dataset(NER).test}
    for overrides in ({"also_train": [NER]}, {"exclude": [NER]}):
        data = Experiment.prepare(FinetuneSettings(encoder, overlapping_task, **overrides)).data
        assert data.train and not held_out & {example.text for example in data.train}
    run_finetune(encoder, overlapping_task, tmp_path / "first", epochs=1)
    with pytest.raises(UserError, match="--exclude"):
        run_finetune(tmp_path / "first", NER, tmp_path / "second")


def test_multi_task_run_separates_labels_and_scores_zero_shot_task(encoder, tmp_path):
    zero_shot_task, directory = write_file(tmp_path / "other.txt", "Juma PROPN\nanasoma VERB\n"), tmp_path / "run"
    summary = run_finetune(encoder, POS, directory, also_train=[NER], also_test=[zero_shot_task], epochs=3)
    ner, zero_shot = summary["other_tasks"]
    assert (ner["metric"], zero_shot["examples"]) == ("entity_micro_f1", {"train": 0, "dev": 0, "test": 1})
    assert summary["test"]["accuracy"]["mean"] > 0.45
    lines = (directory / ner["predictions"] / "test-seed-0.jsonl").read_text().splitlines()
    assert {tag for line in lines for tag in json.loads(line)["predicted"]} <= set(load_task_dataset(NER).labels)
    assert predict_test_split(directory, POS) == load_saved_predictions(directory)
    config = AutoModelForTokenClassification.from_pretrained(directory / "model").config
    assert list(config.id2label.values()) == load_task_dataset(POS).labels


def test_multi_task_xlm_roberta_keeps_labels_of_first_task(tiny_xlm_roberta, tmp_path):
    for split in ("train", "dev", "test"):
        rows = [f"maneno ya {split} {index},{'ab'[index % 2]}" for index in range(12)]
        write_file(tmp_path / f"other/{split}.csv", "\n".join(["text,label", *rows, ""]))
    run_finetune(tiny_xlm_roberta, TOPICS, tmp_path / "run", epochs=1, also_train=[str(tmp_path / "other")])
    assert predict_test_split(tmp_path / "run", TOPICS) == load_saved_predictions(tmp_path / "run")


def test_small_task_is_cross_validated(tmp_path):
    task = str(SAMPLE / "topics/train.tsv")
    summary = run_finetune("tfidf-svm", task, tmp_path)
    assert 0.3 < summary["cv"]["macro_f1"]["mean"] < 0.95  # The score on the training folds is 1.
    assert len(list((tmp_path / "model/members").iterdir())) == 5
    assert predict_test_split(tmp_path, task) == load_saved_predictions(tmp_path)


def test_cross_validation_score_is_omitted_if_encoder_was_trained_on_folds(encoder, tmp_path):
    run_finetune(encoder, NER, tmp_path / "first", epochs=1)
    assert "cv" not in run_finetune(tmp_path / "first", NER, tmp_path / "second", folds=2, epochs=1)


def test_multilabel_model_learns_and_matches_transformers_pipeline(encoder, multilabel_task, tmp_path):
    summary = run_finetune(encoder, multilabel_task, tmp_path, epochs=12, input_mask_rate=0.0)
    assert summary["test"]["macro_f1"]["mean"] > 0.8
    assert predict_test_split(tmp_path, multilabel_task) == load_saved_predictions(tmp_path)
    reference = pipeline("text-classification", str(tmp_path / "model"), top_k=None)(["tuliona simba na tembo"])[0]
    actual = next(Predictor(tmp_path).predict(["tuliona simba na tembo"]))
    assert dict(zip(actual["labels"], actual["confidences"], strict=True)) == pytest.approx(
        {item["label"]: item["score"] for item in reference if item["score"] > 0.5}, abs=1e-3
    )


@pytest.mark.parametrize(
    "overrides",
    [
        {"head": "cls-mlp", "loss": "focal", "normalise": "no-punctuation"},
        {"head": "multi-rate", "loss": "weighted", "recipe": "paper"},
        {"head": "attention", "loss": "mixed", "oversampling": "random"},
    ],
)
def test_loaded_pooling_head_reproduces_evaluated_probabilities(overrides, encoder, tmp_path):
    run_finetune(encoder, TOPICS, tmp_path, epochs=2, **overrides)
    assert predict_test_split(tmp_path, TOPICS) == load_saved_predictions(tmp_path)
    expected = np.exp(np.load(tmp_path / "seeds/0/probabilities.npz")["test"]).max(axis=1)
    actual = [result["confidence"] for result in Predictor(tmp_path).predict(load_task_dataset(TOPICS).test)]
    np.testing.assert_allclose(actual, expected, atol=1e-4)
    assert np.ptp(expected) > 2e-3  # A constant model cannot match within the tolerance.


def test_nfd_and_nfc_datasets_give_same_result(tmp_path):
    for form in ("NFC", "NFD"):
        for split in ("train", "dev", "test"):
            text = (SAMPLE / f"pos/{split}.txt").read_text().replace("a", "\u1ecd\u0300")
            write_file(tmp_path / form / f"{split}.txt", unicodedata.normalize(form, text))
    first, second = (run_finetune("crf", str(tmp_path / form), tmp_path / f"run-{form}") for form in ("NFC", "NFD"))
    assert (first["test"], first["task_fingerprint"]) == (second["test"], second["task_fingerprint"])


@pytest.mark.parametrize(
    ("model", "task", "overrides", "message"),
    [
        ("crf", TOPICS, {}, "tfidf-svm"),
        ("crf", POS, {"adapter": "pfeiffer"}, "applies to encoders"),
        ("lstm+smote", TOPICS, {}, "feature vectors"),
        ("{}+ecsw", TOPICS, {}, "'ecws'"),
        ("{}", POS, {"head": "attention"}, "cannot label words"),
        ("{}", POS, {"also_train": [TOPICS], "adapter": "pfeiffer"}, "at once"),
        ("{}", POS, {"also_test": [TOPICS]}, "shares no labels"),
    ],
)
def test_incompatible_settings_are_rejected_before_any_output(model, task, overrides, message, encoder, tmp_path):
    with pytest.raises(UserError, match=message):
        run_finetune(model.format(encoder), task, tmp_path / "run", **overrides)
    assert not (tmp_path / "run").exists()


def test_parallel_seeds_match_serial_seeds(encoder, tmp_path):
    serial, parallel = tmp_path / "serial", tmp_path / "parallel"
    run_finetune(encoder, POS, serial, seeds=3, epochs=1, workers=1)
    summary = run_finetune(encoder, POS, parallel, seeds=3, epochs=1, workers=2)
    assert [record["seed"] for record in summary["seeds"]] == [0, 1, 2]
    for seed in range(3):
        assert load_saved_predictions(parallel, seed) == load_saved_predictions(serial, seed)
    assert predict_test_split(parallel, POS) == load_saved_predictions(parallel, summary["best_seed"])


def test_worker_error_propagates_to_caller(encoder, tmp_path):
    with pytest.raises(UserError, match="diverged"):
        run_finetune(encoder, POS, tmp_path, seeds=2, epochs=2, workers=2, learning_rate=9e8)
