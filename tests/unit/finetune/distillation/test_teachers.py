import numpy as np
import pytest

from finetune.data import ExternalLabels, TaskSplits, TrainingData
from finetune.distillation.teachers import Teacher, fit_log_linear_weights, generate_pseudo_labels
from lugha_core.tasks.base import log_softmax
from lugha_core.tasks.example import Example


def test_fit_log_linear_weights_gives_a_random_teacher_no_weight():
    rng = np.random.default_rng(0)
    gold = rng.integers(3, size=2000)
    informed = np.eye(3)[gold] + rng.normal(size=(2000, 3))
    weights = fit_log_linear_weights(np.stack([rng.normal(size=(2000, 3)), informed], -1), gold, np.array([0.6, 0.4]))
    assert weights == pytest.approx([0, 1], abs=0.1)


@pytest.mark.parametrize("random_teacher_count", [0, 1, 3])
def test_teacher_ensemble_follows_the_informed_teacher(random_teacher_count):
    rng, labels = np.random.default_rng(0), ["a", "b", "c"]
    gold = rng.integers(3, size=(2, 300))  # The dev split, then the unlabeled texts.
    dev = [Example("", (labels[index],)) for index in gold[0]]
    data = TrainingData([TaskSplits("classification", labels, [], dev)], [Example("", ())] * 300)
    logits = [*rng.normal(size=(random_teacher_count, 2, 300, 3)), 2 * np.eye(3)[gold]]
    dataset, _ = generate_pseudo_labels([Teacher("", *map(log_softmax, splits), 0.5) for splits in logits], data)
    assert [example.labels for example in dataset.examples] == [(labels[index],) for index in gold[1]]
    np.testing.assert_allclose(np.concatenate(dataset.soft_targets), np.eye(3)[gold[1]], atol=0.1)


def test_external_teacher_decides_only_the_examples_that_it_labeled():
    rng, labels = np.random.default_rng(0), ["a", "b", "c"]
    dev_gold, gold = rng.integers(3, size=(2, 300))
    dev, mask = [Example("", (labels[index],)) for index in dev_gold], rng.random(300) < 0.5
    external = ExternalLabels(
        mask, {"large": tuple(log_softmax(2 * np.eye(3)[item]) for item in (dev_gold, gold[mask]))}
    )
    data = TrainingData([TaskSplits("classification", labels, [], dev)], [Example("", ())] * 300, None, external)
    weak = Teacher("weak", *(log_softmax(np.eye(3)[item] + rng.normal(size=(300, 3))) for item in (dev_gold, gold)), 1)
    dataset, weights = generate_pseudo_labels([weak], data)
    expected = np.where(mask, gold, weak.unlabeled_log_probs.argmax(1))
    assert [example.labels for example in dataset.examples] == [(labels[index],) for index in expected]
    assert weights["large"] > 3 * weights["weak"]
