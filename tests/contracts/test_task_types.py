"""The contract of every entry of TASK_TYPES. The fixtures depend on a task type's attributes, never on its name.

The labels here are strings. tests/unit/lugha_core/tasks/test_parsing.py checks the same methods on trees.
"""

import json

import numpy as np
import pytest

from finetune.heads import TASK_HEADS
from finetune.registry import BASELINES
from lugha_core.errors import UserError
from lugha_core.evaluation.metrics import evaluate_log_probs, score_predictions
from lugha_core.evaluation.predictions import Predictions, get_predictions_path, read_predictions, write_predictions
from lugha_core.evaluation.significance import count_seed_matches, run_permutation_test
from lugha_core.tasks import TASK_TYPES, get_task_type
from lugha_core.tasks.example import Example

LABELS = ["B-LOC", "B-PER", "I-PER", "O"]


@pytest.fixture(params=[name for name, task_type in TASK_TYPES.items() if not task_type.has_trees])
def task_type(request):
    return TASK_TYPES[request.param]


@pytest.fixture
def examples(task_type):
    if task_type.is_word_level:
        rows = [("Juma Ali yupo", "B-PER I-PER O"), ("Arusha", "B-LOC"), ("kwa Amina", "O B-PER")]
        return [Example.from_words(text.split(), tags.split()) for text, tags in rows]
    if task_type.is_pair:
        return [Example.from_pair("habari", f"siku ya {index}", [label]) for index, label in enumerate(LABELS)]
    extra = [Example("maandishi", ()), Example("yote", tuple(LABELS))] if task_type.is_multilabel else []
    return [Example(f"habari {index}", (label,)) for index, label in enumerate(LABELS)] + extra


@pytest.fixture
def gold(examples):
    return [list(example.labels) for example in examples]


@pytest.fixture
def log_probs(task_type, gold):
    """The output of a model that assigns 0.7 to each gold label and 0.1 to the others."""
    targets = [[label] for row in gold for label in row] if task_type.is_word_level else gold
    return np.log([[0.7 if label in target else 0.1 for label in LABELS] for target in targets])


def test_get_task_type_rejects_unknown_kind():
    with pytest.raises(UserError, match="'tagging'"):
        get_task_type("taging")


@pytest.mark.parametrize("task_type", TASK_TYPES.values(), ids=TASK_TYPES)
def test_defaults_name_compatible_components(task_type):
    assert task_type.default_head in TASK_HEADS
    for name in filter(None, (task_type.default_baseline, task_type.auxiliary_teacher)):
        assert BASELINES[name].supports(task_type)


def test_canonicalize_example_keeps_canonical_examples(task_type, examples):
    assert list(map(task_type.canonicalize_example, examples)) == examples


def test_canonicalize_example_requires_labels_unless_multilabel(task_type, examples):
    unlabeled = Example(examples[0].text, (), examples[0].words, "a.txt, line 3")
    if task_type.is_multilabel:
        assert task_type.canonicalize_example(unlabeled) == unlabeled
    else:
        with pytest.raises(UserError, match=r"a\.txt, line 3"):
            task_type.canonicalize_example(unlabeled)


@pytest.mark.parametrize("constrained", [False, True])
def test_correct_log_probs_decode_to_gold_and_score_one(task_type, examples, gold, log_probs, constrained):
    predicted, scores = evaluate_log_probs(task_type, LABELS, examples, log_probs, constrained)
    assert predicted == gold
    assert scores.metrics[task_type.primary_metric] == 1 and set(scores.metrics.values()) == {1}
    assert scores.classes.keys() <= set(map(task_type.get_label_class, LABELS))


def test_permutation_test_compares_primary_metric(task_type, gold):
    predicted = [["O"] * len(gold[0]), *gold[1:]]
    score = score_predictions(task_type, gold, predicted).metrics[task_type.primary_metric]
    assert 0 < score < 1
    counts = count_seed_matches(task_type, gold, [gold, predicted])
    assert run_permutation_test(task_type, counts[:1], counts[1:]).value == pytest.approx(1 - score)


def test_compute_metrics_keeps_leading_axes(task_type, gold):
    class_names, counts = task_type.count_matches(gold, [["O"] * len(gold[0]), *gold[1:]])
    assert counts.shape == (len(gold), 3, len(class_names))
    for name, values in task_type.compute_metrics(counts).items():
        assert values.tolist() == [task_type.compute_metrics(row)[name] for row in counts]


def test_select_label_columns_renormalizes_unless_multilabel(task_type, log_probs):
    expected = np.exp(log_probs[:, [3, 0]])
    if not task_type.is_multilabel:
        expected /= expected.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(np.exp(task_type.select_label_columns(log_probs, LABELS, ["O", "B-LOC"])), expected)


def test_select_gold_probabilities_covers_every_decision(task_type, gold, log_probs):
    actual = task_type.select_gold_probabilities(np.exp(log_probs), gold, LABELS)
    assert len(actual) == (log_probs.size if task_type.is_multilabel else len(log_probs))
    assert actual.min() == pytest.approx(0.7)


def test_prediction_file_round_trips(task_type, examples, gold, tmp_path):
    expected = Predictions(examples, [["O"] * len(row) for row in gold], np.arange(len(gold)) > 0)
    write_predictions(get_predictions_path(tmp_path, "test", 0), task_type, expected)
    summary = {"kind": task_type.name, "predictions": ".", "examples": {"test": len(examples)}}
    actual = read_predictions(tmp_path, summary, "test", 0)
    assert (actual.examples, actual.predicted) == (examples, expected.predicted)
    assert actual.unseen.tolist() == expected.unseen.tolist()


def test_format_prediction_has_same_keys_for_blank_text(task_type):
    result = task_type.format_prediction("Juma", [(0, 4)], ["B-PER"], [0.75])
    assert "B-PER" in json.dumps(result) and "0.75" in json.dumps(result)
    assert task_type.format_prediction("", [], [], []).keys() == result.keys()


def test_describe_split_is_json_serializable(task_type, examples):
    stats = task_type.describe_split(examples)
    assert json.loads(json.dumps(stats)) == stats
