"""The task type `parsing`. An example's labels are its relations without subtypes; its layers hold the columns."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from lugha_core.tasks.base import Labels, Span, TaskType, log_softmax
from lugha_core.tasks.example import Example
from lugha_core.tasks.parsing.annotations import (
    UNFILLED,
    WordAnnotation,
    build_example,
    get_annotations,
    parse_features,
    strip_subtype,
    validate_tree,
)
from lugha_core.tasks.parsing.outputs import MAX_ARC_LENGTH, get_output_layout, list_output_labels

# The CoNLL 2018 evaluation ignores all other features.
_UNIVERSAL_FEATURES = frozenset(
    "Abbr Animacy Aspect Case Definite Degree Evident Foreign Gender Mood Number NumType Person Polarity Polite Poss "  # noqa: SIM905
    "PronType Reflex Tense VerbForm Voice".split()
)
_COLUMN_METRICS = ("upos_accuracy", "feats_accuracy", "lemma_accuracy")


class DependencyParsing(TaskType):
    name = default_head = "parsing"
    is_word_level = has_trees = True
    primary_metric = "las"
    default_baseline = "scratch-parser"
    auxiliary_teacher = None
    treebank_column, annotation_extension = "deprel", ".conllu"

    def canonicalize_example(self, example: Example) -> Example:
        validate_tree(example)
        return replace(example, labels=tuple(map(strip_subtype, example.layers["deprel"])))

    def get_gold(self, example: Example) -> list[WordAnnotation]:
        return get_annotations(example)

    def list_output_labels(self, examples: Sequence[Example]) -> list[str]:
        return list_output_labels(list(map(get_annotations, examples)))

    def get_label_class(self, label: WordAnnotation) -> str:
        return strip_subtype(label.deprel)

    def select_class_labels(self, labels: Sequence[str]) -> list[str]:
        """The relations. The other labels are head offsets, tags and lemma rules."""
        return [label for label in labels if "=" not in label]

    def normalize_log_probs(self, logits: np.ndarray, labels: Sequence[str]) -> np.ndarray:
        log_probs = np.empty_like(logits)
        for columns in get_output_layout(tuple(labels)).groups.values():
            log_probs[:, columns] = log_softmax(logits[:, columns])
        return log_probs

    def decode_examples(
        self, log_probs: np.ndarray, examples: Sequence[Example], labels: Sequence[str], constrained: bool
    ) -> list[list[WordAnnotation]]:
        """The result is always a tree, which CoNLL-U requires."""
        return get_output_layout(tuple(labels)).decode_sentences(log_probs, [item.words or () for item in examples])

    def compute_confidences(self, log_probs: np.ndarray, decoded: Labels, labels: Sequence[str]) -> np.ndarray:
        """The probability of the head times that of the relation."""
        columns = get_output_layout(tuple(labels)).encode_annotations(decoded, group_count=2)
        return np.exp(np.take_along_axis(log_probs, columns, 1).sum(1, np.float64))

    def select_gold_probabilities(self, probabilities: np.ndarray, gold: Labels, labels: Sequence[str]) -> np.ndarray:
        """Of the heads and the relations, which the primary metric scores."""
        columns = get_output_layout(tuple(labels)).encode_annotations(gold, group_count=2)
        return np.take_along_axis(probabilities, columns, 1)[columns >= 0]

    def encode_main_decision(self, examples: Sequence[Example], labels: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """The choice of the head."""
        layout = get_output_layout(tuple(labels))
        gold_columns = layout.encode_annotations(list(map(get_annotations, examples)), group_count=1)
        is_gold = gold_columns == layout.groups["head"]
        return layout.groups["head"], np.where(is_gold.any(1), is_gold.argmax(1), -1)

    def assign_pseudo_labels(
        self, examples: Sequence[Example], log_probs: np.ndarray, labels: Sequence[str]
    ) -> tuple[list[Example], list[np.ndarray]]:
        """Decoded trees, without probabilities."""
        return list(map(build_example, self.decode_examples(log_probs, examples, labels, True))), []

    def describe_annotations(self, words: Sequence[str], labels: Sequence[WordAnnotation]) -> list[tuple[Any, str]]:
        heads = ["", *(f" of {word}" for word in words)]
        return [
            ((index, word.head), f"{words[index]} ({self.get_label_class(word)}{heads[word.head]})")
            for index, word in enumerate(labels)
        ]

    def count_matches(self, gold: Labels, predicted: Labels) -> tuple[list[str], np.ndarray]:
        """The classes are relations. After the usual three rows come the correct heads and, for each of
        `_COLUMN_METRICS`, the filled gold values and the correct values."""
        pairs = [pair for rows in zip(gold, predicted, strict=True) for pair in zip(*rows, strict=True)]
        names, classes = np.unique([list(map(self.get_label_class, pair)) for pair in pairs], return_inverse=True)
        matches = np.array([_compare_words(*pair) for pair in pairs])
        is_labeled_match = matches[:, 0] & (classes[:, 0] == classes[:, 1])
        rows = np.column_stack(
            [np.ones(len(pairs), np.int32), np.zeros(len(pairs), np.int32), is_labeled_match, matches]
        )
        example_indices = np.repeat(np.arange(len(gold)), list(map(len, gold)))
        counts = np.zeros((len(gold), len(names), rows.shape[1]), np.int32)
        np.add.at(counts, (example_indices, classes[:, 0]), rows)
        np.add.at(counts, (example_indices, classes[:, 1], 1), 1)
        return names.tolist(), counts.swapaxes(1, 2)

    def compute_metrics(self, totals: np.ndarray) -> dict[str, np.ndarray]:
        """Every word counts, punctuation included. A column that the gold data leaves unfilled has no metric."""
        word_count, _, labeled, unlabeled, *columns = np.moveaxis(totals.sum(-1), -1, 0)
        correct = {"las": labeled, "uas": unlabeled}
        correct |= {name: columns[2 * i + 1] for i, name in enumerate(_COLUMN_METRICS) if columns[2 * i].any()}
        return {name: count / np.maximum(word_count, 1) for name, count in correct.items()}

    def describe_split(self, examples: Sequence[Example]) -> dict[str, Any]:
        words = [entry for example in examples for entry in enumerate(get_annotations(example), 1)]
        columns = ("lemma", "upos", "feats")
        return {
            "filled_columns": [name for name in columns if any(getattr(word, name) != UNFILLED for _, word in words)],
            "multiword_tokens": sum(bool(line) for item in examples for line in item.layers.get("multiword", ())),
            "arcs_over_max_length": sum(abs((word.head or index) - index) > MAX_ARC_LENGTH for index, word in words),
        }

    def serialize_prediction(self, example: Example, predicted: Sequence[WordAnnotation]) -> dict[str, Any]:
        gold = get_annotations(example)
        return {"tokens": example.words, "gold": _convert_to_columns(gold), "predicted": _convert_to_columns(predicted)}

    def parse_prediction(self, record: Mapping[str, Any]) -> tuple[Example, list[WordAnnotation]]:
        gold, predicted = (
            list(map(WordAnnotation, record["tokens"], *map(record[key].get, WordAnnotation._fields[1:])))
            for key in ("gold", "predicted")
        )
        return build_example(gold), predicted

    def keep_input_annotations(
        self, example: Example, predicted: list[WordAnnotation], labels: Sequence[str]
    ) -> list[WordAnnotation]:
        if not (names := example.layers and get_output_layout(tuple(labels)).unpredicted_columns & {*example.layers}):
            return predicted
        rows = (
            dict(zip(names, row, strict=True)) for row in zip(*(example.layers[name] for name in names), strict=True)
        )
        return [word._replace(**row) for word, row in zip(predicted, rows, strict=True)]

    def format_prediction(
        self, text: str, offsets: Sequence[Span], labels: list[WordAnnotation], confidences: list[float]
    ) -> dict[str, Any]:
        words = []
        for word_id, ((start, end), word, confidence) in enumerate(zip(offsets, labels, confidences, strict=True), 1):
            span = {"text": text[start:end], "start": start, "end": end}
            words.append(span | {"id": word_id, **word._asdict(), "confidence": confidence})
        return {"words": words}


def _convert_to_columns(words: Sequence[WordAnnotation]) -> dict[str, list[Any]]:
    return {name: [getattr(word, name) for word in words] for name in WordAnnotation._fields[1:]}


def _compare_words(gold: WordAnnotation, predicted: WordAnnotation) -> tuple[bool, ...]:
    return (
        gold.head == predicted.head,
        gold.upos != UNFILLED,
        gold.upos == predicted.upos,
        bool(_select_universal_features(gold.feats)),
        _select_universal_features(gold.feats) == _select_universal_features(predicted.feats),
        gold.lemma != UNFILLED,
        gold.lemma in (UNFILLED, predicted.lemma),
    )


@lru_cache(1 << 14)
def _select_universal_features(feats: str) -> dict[str, str]:
    return {name: value for name, value in parse_features(feats).items() if name in _UNIVERSAL_FEATURES}
