import itertools
import re

import numpy as np
import pytest
from helpers import NER, seeded, write_file
from hypothesis import given
from hypothesis import strategies as st
from treebanks import SENTENCES, write_treebank

from lugha_core.datasets.loading import load_task_dataset
from lugha_core.errors import UserError
from lugha_core.evaluation.metrics import score_predictions
from lugha_core.evaluation.predictions import Predictions, get_predictions_path, read_predictions, write_predictions
from lugha_core.evaluation.significance import count_seed_matches, run_permutation_test
from lugha_core.tasks import TASK_TYPES
from lugha_core.tasks.example import Example
from lugha_core.tasks.parsing.annotations import WordAnnotation
from lugha_core.tasks.parsing.lemma_rules import apply_lemma_rule, derive_lemma_rule
from lugha_core.tasks.parsing.outputs import MAX_ARC_LENGTH, get_output_layout, list_output_labels
from lugha_core.tasks.parsing.trees import decode_tree, find_cycle
from lugha_core.text.normalization import normalize_nfc

PARSING = TASK_TYPES["parsing"]


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    return load_task_dataset(write_treebank(tmp_path_factory.mktemp("treebank")))


def is_tree(heads):
    """Independent of `find_cycle`: following the heads leads every node to the root."""
    nodes = list(range(len(heads)))
    for _ in heads:
        nodes = [heads[node] for node in nodes]
    return not any(nodes) and list(heads[1:]).count(0) == 1


@pytest.mark.parametrize("word_count", [1, 2, 3, 4, 5])
def test_decode_tree_matches_exhaustive_search(word_count):
    nodes, rng = np.arange(word_count + 1), np.random.default_rng(0)
    candidates = ([0, *heads] for heads in itertools.product(range(word_count + 1), repeat=word_count))
    trees = np.array([heads for heads in candidates if is_tree(heads)])
    for _ in range(200):
        scores = rng.normal(size=(word_count + 1, word_count + 1))
        assert decode_tree(scores) == trees[scores[nodes, trees].sum(1).argmax()].tolist()


def test_find_cycle_returns_only_the_cycle():
    assert (find_cycle([0, 2, 3, 2, 0]), find_cycle([0, 1]), find_cycle([0, 0, 1])) == ([2, 3], [1], [])


@seeded
@given(st.text("aAbé\u0301İß=ก", min_size=1), st.text("aAbé\u0301İß=ก", min_size=1))
def test_lemma_rule_round_trips(form, lemma):
    assert apply_lemma_rule(form, derive_lemma_rule(form, lemma)) == normalize_nfc(lemma)


def test_lemma_rule_applies_only_to_forms_with_its_affixes():
    rule = derive_lemma_rule("anasomea", "somi")
    assert [apply_lemma_rule(form, rule) for form in ("Anapikea", "alipikea", "anapika")] == ["piki", "", ""]


def test_reader_skips_multiword_tokens_and_empty_nodes(task):
    assert PARSING.get_gold(task.test[0])[3:] == [
        ("na", "na", "ADP", "_", 5, "case"),
        ("yeye", "yeye", "PRON", "Person=3", 2, "obl:arg"),
        (".", ".", "PUNCT", "_", 2, "punct"),
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("5\tcase", "9\tcase", "line 14: HEAD must be a word ID from 0 to 6, not '9'"),
        ("5\tcase", "-1\tcase", "line 14: HEAD must be"),
        ("5\tcase", "_\tcase", "line 14: HEAD is unfilled"),
        ("5\tcase", "4\tcase", r"line 14: the heads form a cycle through the word IDs \[4\]"),
        ("2\tobl:arg", "4\tobl:arg", r"line 14: .* cycle .* \[4, 5\]"),
        ("2\tobl:arg", "0\tobl:arg", "line 15: a tree has one root"),
        ("obl:arg", "_", "line 15: DEPREL"),
        ("PRON\t_\tPerson=3", "PRON\t_\tPerson", "line 15: FEATS"),
        ("5\tcase", "5\tROOT", "line 14: DEPREL is 'ROOT', so HEAD must be 0, not 5"),
        ("4-5\t", "4-9\t", "line 13: the sentence lacks a word of the range 4-9"),
        ("\t", " ", "line 10: CoNLL-U has 10 columns, separated by tabs"),
        ("6\t.", "7\t.", "line 17: expected the word ID 6, not 7"),
    ],
)
def test_malformed_tree_is_refused_with_its_line(old, new, message, tmp_path):
    path = write_file(tmp_path / "a.conllu", SENTENCES[0] + SENTENCES[1].replace(old, new))
    with pytest.raises(UserError, match=rf"a\.conllu, {message}"):
        load_task_dataset(f"{path},kind=parsing", for_testing=True)


def test_sentences_without_blank_lines_are_read_as_with_them(tmp_path):
    text = "".join(SENTENCES[:4]) + "1-2\tnaye" + "\t_" * 8 + "\n" + SENTENCES[0].split("\n", 2)[2]
    paths = write_file(tmp_path / "a.conllu", text), write_file(tmp_path / "b.conllu", text.replace("\n\n", "\n"))
    expected, actual = (
        [{**item.layers, "location": None} for item in load_task_dataset(f"{path},kind=parsing", True).test]
        for path in paths
    )
    assert actual == expected and len(actual) == 5


def test_test_file_without_trees_is_not_scored(tmp_path):
    argument = write_treebank(tmp_path)
    write_file(tmp_path / "test.conllu", re.sub(r"\t\d\t[a-z:]+\t", "\t_\t_\t", SENTENCES[1]))
    dataset = load_task_dataset(argument)
    assert len(dataset.unlabeled) == 1 and dataset.derived_splits == ("test",)


@pytest.mark.parametrize("root", ["root", "ROOT", "root:cop"])
def test_only_the_root_word_gets_the_root_relation(root):
    words = [WordAnnotation("a", "_", "_", "_", 0, root), WordAnnotation("b", "_", "_", "_", 1, "obj")]
    labels = list_output_labels([words])
    log_probs = np.random.default_rng(0).normal(size=(40, len(labels))).astype(np.float32)
    for sentence in get_output_layout(tuple(labels)).decode_sentences(log_probs, [["a", "b"]] * 20):
        assert all((word.deprel == "obj") == bool(word.head) for word in sentence)


def test_parsing_refuses_other_formats():
    with pytest.raises(UserError, match="CoNLL-U"):
        load_task_dataset(f"{NER},kind=parsing")


def test_single_file_is_split_and_fingerprint_covers_heads(tmp_path):
    texts = {"a": "".join(SENTENCES), "b": "".join(SENTENCES).replace("2\tpunct", "3\tpunct")}
    first, second = (load_task_dataset(write_file(tmp_path / name, texts[name]) + ",kind=parsing") for name in texts)
    assert [len(split) for split in (first.train, first.dev, first.test)] == [108, 12, 30]
    assert first.compute_fingerprint() != second.compute_fingerprint()


def test_encoded_gold_decodes_to_gold_in_any_label_order(task):
    labels, gold = task.output_labels[::-1], list(map(PARSING.get_gold, task.test))
    columns = get_output_layout(tuple(labels)).encode_annotations(gold)
    logits = np.zeros((len(columns), len(labels)))
    np.put_along_axis(logits, columns, 9, 1)
    log_probs = PARSING.select_label_columns(logits, labels, task.output_labels)
    assert PARSING.decode_examples(log_probs, task.test, task.output_labels, True) == gold
    pseudo_labeled, _ = PARSING.assign_pseudo_labels(task.test, log_probs, task.output_labels)
    assert list(map(PARSING.get_gold, pseudo_labeled)) == gold
    head_columns, gold_indices = PARSING.encode_main_decision(task.test, task.output_labels)
    assert log_probs[:, head_columns].argmax(1).tolist() == gold_indices.tolist()
    probabilities = PARSING.select_gold_probabilities(np.exp(log_probs), gold, task.output_labels)
    assert len(probabilities) == 2 * len(columns) and 0.9 < probabilities.min() <= probabilities.max() < 1


def test_random_scores_decode_to_a_valid_long_tree(task):
    example, labels = Example.from_words(["xyz"] * (3 * MAX_ARC_LENGTH), ()), task.output_labels
    log_probs = np.random.default_rng(0).normal(size=(example.target_count, len(labels)))
    (words,) = PARSING.decode_examples(log_probs, [example], labels, False)
    assert is_tree([0, *(word.head for word in words)])
    assert all((word.deprel == "root") == (word.head == 0) and word.lemma == "xyz" for word in words)


def test_metrics_follow_conll_2018():
    gold = [
        WordAnnotation("a", "a", "NOUN", "NounClass=Bantu1|Number=Sing", 2, "nsubj:pass"),
        WordAnnotation("b", "_", "VERB", "Tense=Past", 0, "root"),
        WordAnnotation("c", "c", "NOUN", "_", 2, "obj"),
        WordAnnotation(".", ".", "PUNCT", "_", 2, "punct"),
    ]
    predicted = [
        gold[0]._replace(feats="Number=Sing", deprel="nsubj"),
        gold[1]._replace(lemma="x", feats="_"),
        gold[2]._replace(lemma="C", upos="X", deprel="obl"),
        gold[3]._replace(upos="X", head=3),
    ]
    scores = score_predictions(PARSING, [gold], [predicted])
    assert scores.metrics == {
        "las": 0.5,
        "uas": 0.75,
        "upos_accuracy": 0.5,
        "feats_accuracy": 0.75,
        "lemma_accuracy": 0.75,
    }
    assert scores.classes["obl"]["support"] == 0 and scores.classes["nsubj"]["f1"] == 1
    counts = count_seed_matches(PARSING, [gold, gold], [[gold, gold], [gold, predicted]])
    assert run_permutation_test(PARSING, counts[:1], counts[1:]).value == 0.25


def test_unfilled_columns_have_no_labels_and_no_metrics(tmp_path):
    path = write_file(tmp_path / "a.conllu", "1\ta\t_\t_\t_\t_\t0\troot\t_\t_\n2\tb\t_\t_\t_\t_\t1\tobj\t_\t_\n")
    examples = load_task_dataset(f"{path},kind=parsing", for_testing=True).test
    labels, gold = PARSING.list_output_labels(examples), [PARSING.get_gold(examples[0])]
    assert get_output_layout(tuple(labels)).groups.keys() == {"head", "deprel"}
    gold[0][0] = gold[0][0]._replace(feats="ExtPos=ADP")  # Not a universal feature.
    assert score_predictions(PARSING, gold, gold).metrics == {"las": 1, "uas": 1}


def test_prediction_file_round_trips(task, tmp_path):
    gold = list(map(PARSING.get_gold, task.test))
    predicted = [[word._replace(head=1, lemma="x") for word in words] for words in gold]
    write_predictions(
        get_predictions_path(tmp_path, "test", 0), PARSING, Predictions(task.test, predicted, np.ones(len(gold), bool))
    )
    actual = read_predictions(
        tmp_path, {"kind": "parsing", "predictions": ".", "examples": {"test": len(gold)}}, "test", 0
    )
    assert (actual.examples, actual.list_gold(PARSING), actual.predicted) == (task.test, gold, predicted)
