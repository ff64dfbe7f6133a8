import json
import random

import numpy as np
import polars as pl
import pytest
import torch
from helpers import POS, TOPICS, load_saved_predictions, predict_test_split, run_finetune, write_file
from transformers import AutoModelForSequenceClassification, AutoTokenizer, XLMRobertaConfig

from finetune import FinetuneSettings
from finetune.data import ExternalLabels, TaskSplits, TrainingData
from finetune.encoder.model import EncoderWithHead
from finetune.encoder.vote_start import VoteStart, fit_calibration, fit_vote_start
from finetune.encoder.word_logits import RidgeTargets
from lugha_core.errors import UserError
from lugha_core.models.architectures import build_encoder_config
from lugha_core.runs.results import format_warnings
from lugha_core.tasks.example import Example
from lugha_core.tokenization.backend import encode_texts, get_backend_tokenizer

TEXTS, TARGETS = pl.Series(["na mchezo", "na mavuno"] * 3), RidgeTargets.from_classes([0, 1] * 3)


def classify_texts(start, *texts):
    token_ids = encode_texts(get_backend_tokenizer(start.tokenizer), texts)
    return [start.token_logits[ids].sum(0).argmax() for ids in token_ids]


def test_vote_start_generalizes_to_words_with_similar_ngrams(tokenizer):
    start = VoteStart.fit(tokenizer, TEXTS, TARGETS, pl.Series(["wachezaji", "kuvuno"]))
    assert classify_texts(start, "mchezo", "wachezaji", "mavuno", "kuvuno") == [0, 0, 1, 1]
    assert not start.token_logits[tokenizer.all_special_ids].any()


@pytest.mark.parametrize(("sport", "farming"), [("soka", "shamba"), ("shamba", "soka")])
def test_vote_start_generalizes_to_cooccurring_words(sport, farming, tokenizer, monkeypatch):
    monkeypatch.setattr("finetune.encoder.word_logits._TOPIC_COUNT", 3)  # Below the vocabulary size, as in real use.
    passages = pl.Series([f"mchezo {sport}"] * 20 + [f"mavuno {farming}"] * 20 + ["leo jioni"] * 60)
    assert classify_texts(VoteStart.fit(tokenizer, TEXTS, TARGETS, passages), sport, farming) == [0, 1]


def test_vote_start_separates_words_that_have_the_same_subwords(tokenizer):
    words = ["qzxqj", "qxzqj"]
    assert sorted(tokenizer.tokenize(words[0])) == sorted(tokenizer.tokenize(words[1]))
    start = VoteStart.fit(tokenizer, pl.Series(words * 3), TARGETS, pl.Series([], dtype=pl.String))
    assert classify_texts(start, *words) == [0, 1]
    model = AutoModelForSequenceClassification.from_config(build_encoder_config("bert-tiny", tokenizer, 64))
    expected = model.get_input_embeddings().weight[tokenizer.encode(words[0], add_special_tokens=False)].mean(0)
    start.extend_embeddings(model)
    (token_id,) = start.tokenizer.encode(words[0], add_special_tokens=False)
    torch.testing.assert_close(model.get_input_embeddings().weight[token_id], expected)


@pytest.mark.parametrize("is_teacher_correct", [True, False])
def test_vote_start_learns_from_a_teacher_only_if_dev_gains(is_teacher_correct, tokenizer):
    train = [Example(text, (label,)) for text, label in zip(TEXTS, "ab" * 3, strict=True)]
    dev = [Example(text, (label,)) for text, label in zip([*TEXTS[:2], "soka", "shamba"], "abab", strict=True)] * 5
    unlabeled = [Example(text, ()) for text in ["leo", *["soka leo", "shamba leo"] * 5]]
    log_probs = np.log([[0.9, 0.1], [0.1, 0.9]] * 5)[:, :: 1 if is_teacher_correct else -1]
    external = ExternalLabels(np.arange(len(unlabeled)) > 0, {"teacher": (None, log_probs)})
    data = TrainingData([TaskSplits("classification", ["a", "b"], train, dev)], unlabeled, None, external)
    start = fit_vote_start(tokenizer, data)
    assert start.uses_teachers == is_teacher_correct
    if is_teacher_correct:
        assert classify_texts(start, "soka", "shamba", "mchezo", "mavuno") == [0, 1, 0, 1]


def test_vote_start_survives_finetuning_that_does_not_improve_dev(encoder, tmp_path):
    summary = run_finetune(encoder, TOPICS, tmp_path, epochs=2, learning_rate=0.05, unlabelled_words=None)
    assert summary["seeds"][0]["epoch"] == 0 and summary["dev"]["macro_f1"]["mean"] > 0.5
    assert "fine-tuning did not improve" in " ".join(format_warnings([summary]))
    config = AutoModelForSequenceClassification.from_pretrained(tmp_path / "model").config
    saved, original = (AutoTokenizer.from_pretrained(path) for path in (tmp_path / "model", encoder))
    assert config.vocab_size == len(saved) > len(original)


@pytest.mark.parametrize(
    "name", ["bert-tiny", "electra-tiny", "convbert-tiny", "electra-mini", "electra-small", "xlm-r"]
)
def test_vote_start_makes_a_stock_classifier_sum_token_logits(name, tokenizer):
    torch.manual_seed(0)
    sizes = {"hidden_size": 96, "num_hidden_layers": 2, "intermediate_size": 96, "vocab_size": len(tokenizer)}
    config = XLMRobertaConfig(**sizes) if name == "xlm-r" else build_encoder_config(name, tokenizer, 64)
    config.num_labels = 5
    model, rng = AutoModelForSequenceClassification.from_config(config).eval(), np.random.default_rng(0)
    logits, input_ids = rng.normal(size=(len(tokenizer), 5)), rng.integers(5, len(tokenizer), (200, 30))
    logits = (logits - logits.mean(1, keepdims=True)) / 2
    logits[tokenizer.cls_token_id], input_ids[:, 0] = 0, tokenizer.cls_token_id
    settings = FinetuneSettings("", "", head="standard")
    EncoderWithHead(model, settings, 5).prepare_for_training(settings, logits)
    predicted = model(torch.from_numpy(input_ids)).logits.argmax(1).numpy()
    assert (predicted == logits[input_ids].sum(1).argmax(1)).mean() > 0.8


def test_vote_start_is_the_default_after_a_warm_start_and_improves_dev(encoder, tmp_path):
    default = run_finetune(encoder, TOPICS, tmp_path / "default", epochs=1, unlabelled_words=None)
    disabled = run_finetune(encoder, TOPICS, tmp_path / "disabled", epochs=1, vote_start=False)
    assert default["dev"]["macro_f1"]["mean"] > disabled["dev"]["macro_f1"]["mean"] + 0.2
    assert default["self_training"] is None
    assert ["vote_start" in " ".join(format_warnings([result])) for result in (default, disabled)] == [True, False]
    assert predict_test_split(tmp_path / "default", TOPICS) == load_saved_predictions(tmp_path / "default")


def test_vote_start_is_the_same_with_an_explicit_pretraining_corpus(encoder, corpus, tmp_path):
    implicit = run_finetune(encoder, TOPICS, tmp_path / "first", epochs=1, unlabelled_words=None)
    explicit = run_finetune(encoder, TOPICS, tmp_path / "second", epochs=1, unlabelled_words=None, unlabelled=[corpus])
    assert explicit["self_training"] is None and explicit["dev"] == implicit["dev"]


def test_vote_start_is_disabled_without_a_warm_start(tiny_xlm_roberta, tmp_path):
    run_finetune(tiny_xlm_roberta, TOPICS, tmp_path, epochs=1)
    assert "vote_start: false" in (tmp_path / "config.yaml").read_text()


def test_vote_start_warns_or_fails_with_too_many_classes(encoder, tmp_path, caplog):
    rng, task = random.Random(0), tmp_path / "task"
    for split in ("train", "dev", "test"):
        rows = [{"text": f"habari {rng.randrange(10**9)} za {index}", "label": f"c{index % 40}"} for index in range(80)]
        write_file(task / f"{split}.jsonl", "\n".join(map(json.dumps, rows)))
    run_finetune(encoder, str(task), tmp_path / "default", epochs=1)
    assert "vote_start: false" in (tmp_path / "default/config.yaml").read_text()
    assert caplog.text.count("Disabling vote_start: this encoder supports at most 32 classes, not 40") == 1
    with pytest.raises(UserError, match="32 classes, not 40"):
        run_finetune(encoder, str(task), tmp_path / "explicit", epochs=1, vote_start=True)


def test_vote_start_rejects_word_level_task(encoder, tmp_path):
    with pytest.raises(UserError, match="one label for each text"):
        run_finetune(encoder, POS, tmp_path, vote_start=True)


def test_calibration_removes_a_class_bias_and_tolerates_absent_classes():
    rng = np.random.default_rng(0)
    classes = rng.integers(3, size=600)
    logits = (np.eye(4)[classes] + rng.normal(0, 0.4, (600, 4)) + [1, 0, 0, 0]) / 8
    factor, biases = fit_calibration(logits, classes)
    assert (logits.argmax(1) == classes).mean() < 0.7 < 0.85 < ((factor * logits + biases).argmax(1) == classes).mean()
    factor, biases = fit_calibration(logits[:0], classes[:0])
    assert factor > 1 and not biases.any()
