"""The contract of every entry of ESTIMATORS, on every task type that it supports."""

import numpy as np
import pytest

from finetune.data import TaskSplits, TrainingData
from finetune.inference.loading import load_task_model
from finetune.registry import ESTIMATORS
from finetune.settings import FinetuneSettings, TrainingSettings
from lugha_core.tasks import TASK_TYPES
from lugha_core.tasks.example import Example
from lugha_core.tasks.parsing.annotations import WordAnnotation, build_example

WORD_LABELS = {"Juma": "B-PER", "Arusha": "B-LOC", "anasoma": "O"}
CASES = [(name, kind) for name, spec in ESTIMATORS.items() for kind in TASK_TYPES if spec.supports(TASK_TYPES[kind])]


def make_training_data(task_type):
    examples = []
    for index, (word, label) in enumerate(list(WORD_LABELS.items()) * 6):
        words = [word] + ["leo"] * (index % 4)
        tags = [label] + ["O"] * (index % 4)
        text = Example.from_pair(word, words[-1], [label]) if task_type.is_pair else Example(" ".join(words), (label,))
        examples.append(Example.from_words(words, tags) if task_type.is_word_level else text)
        if task_type.has_trees:
            rows = enumerate(zip(words, tags, strict=True))
            examples[-1] = build_example(
                [WordAnnotation(form, form, "X", "_", head, tag) for head, (form, tag) in rows]
            )
    return TrainingData([TaskSplits(task_type.name, task_type.list_output_labels(examples), examples, examples[:6])])


@pytest.mark.parametrize(("name", "kind"), CASES)
def test_estimator_fits_reproducible_model_that_survives_saving(name, kind, encoder, tmp_path):
    spec, task_type = ESTIMATORS[name], TASK_TYPES[kind]
    data, estimator_class = make_training_data(task_type), spec.load_estimator_class()
    overrides = {"epochs": 1, "max_pieces": 16, "precision": "fp32", "loss": "cross-entropy", "decoding": "valid"}
    settings = FinetuneSettings(encoder if name == "encoder" else name, "", **overrides)
    settings = estimator_class.resolve_settings(settings, data)
    assert estimator_class.resolve_settings(settings, data) == settings
    assert not spec.is_network or TrainingSettings.from_settings(settings).epochs == 1

    estimator, dev, labels = estimator_class(name, settings, data), data.tasks[0].dev, data.output_labels
    model = estimator.fit(0, None)
    log_probs = model.predict_log_probs(dev, labels)
    assert type(model) is spec.load_model_class() and model.info["parameters"] > 0
    assert log_probs.shape == (sum(example.target_count for example in dev), len(labels))
    assert np.isfinite(log_probs).all() and log_probs.max() < 1e-6
    np.testing.assert_allclose(task_type.normalize_log_probs(log_probs, labels), log_probs, 1e-4, 1e-4)

    refitted = estimator.fit(1 if spec.is_deterministic else 0, None)
    np.testing.assert_allclose(refitted.predict_log_probs(dev, labels), log_probs, atol=1e-4)

    model.save(tmp_path / "model")
    loaded = load_task_model(tmp_path / "model")
    assert loaded.metadata == model.metadata
    np.testing.assert_allclose(loaded.predict_log_probs(dev, labels), log_probs, atol=1e-6)
