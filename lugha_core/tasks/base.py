"""The interface of a task type. The defaults assume exactly one label for each target."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from lugha_core.errors import UserError
from lugha_core.tasks.example import Example

type Labels = Sequence[Sequence[Any]]
"""For each example, its gold or predicted labels: strings, or a parser's `WordAnnotation`s."""
type Span = tuple[int, int]


class TaskType(ABC):
    """`log_probs` always has a row for each target (a word or a text) and a column for each label."""

    name: ClassVar[str]
    """The stored value of `kind`."""
    is_word_level: ClassVar[bool] = False
    is_multilabel: ClassVar[bool] = False
    is_pair: ClassVar[bool] = False
    """Each example has a `pair` of texts."""
    has_spans: ClassVar[bool] = False
    """The labels are IOB2 tags."""
    has_trees: ClassVar[bool] = False
    """Each word has a head in its sentence, and a label from each of several groups."""
    primary_metric: ClassVar[str] = "macro_f1"
    f1_averages: ClassVar[Mapping[str, str]] = {"accuracy": "micro", "macro_f1": "macro", "weighted_f1": "weighted"}
    """Maps each metric's name to its average of the per-class F1 scores."""
    default_head: ClassVar[str]
    default_baseline: ClassVar[str]
    auxiliary_teacher: ClassVar[str | None]
    """The baseline that helps to pseudo-label text."""
    treebank_column: ClassVar[str] = "upos"
    """The CoNLL-U column that holds the labels by default."""
    annotation_extension: ClassVar[str] = ".csv"
    """The format of `predict --out` in which labels are easiest to correct."""

    @property
    def has_one_label_per_text(self) -> bool:
        return not (self.is_word_level or self.is_multilabel)

    @property
    def supports_pseudo_labels(self) -> bool:
        return not (self.is_multilabel or self.is_pair)  # A corpus has no pairs.

    def shares_head(self, other: "TaskType") -> bool:
        """Whether one output layer can serve both task types, over the union of their labels."""
        return (self.default_head, self.is_pair) == (other.default_head, other.is_pair)

    def canonicalize_example(self, example: Example) -> Example:
        """Validate the labels, and convert them to the form that the other methods expect."""
        if len(example.labels) != example.target_count:
            problem = "there are several labels" if example.labels else "the label is empty"
            raise UserError(
                f"{example.source_location}: {problem}; if a text may have any number, add ,kind=multilabel to the task"
            )
        return example

    def get_gold(self, example: Example) -> Sequence[Any]:
        """What a correct `decode_examples` returns for `example`."""
        return example.labels

    def list_output_labels(self, examples: Sequence[Example]) -> list[str]:
        """The columns of `log_probs` for a model that is trained on `examples`."""
        return sorted({label for example in examples for label in example.labels})

    def get_label_class(self, label: Any) -> str:
        return label

    def select_class_labels(self, labels: Sequence[str]) -> list[str]:
        """Those of a model's `labels` that its card lists."""
        return list(labels)

    def normalize_log_probs(self, logits: np.ndarray, labels: Sequence[str]) -> np.ndarray:
        return logits if self.is_multilabel else log_softmax(logits)

    def select_label_columns(
        self, log_probs: np.ndarray, output_labels: Sequence[str], labels: Sequence[str]
    ) -> np.ndarray:
        """Restrict the distribution over `output_labels` to `labels`."""
        if list(labels) == list(output_labels):
            return log_probs
        return self.normalize_log_probs(log_probs[:, [output_labels.index(label) for label in labels]], labels)

    def decode_examples(
        self, log_probs: np.ndarray, examples: Sequence[Example], labels: Sequence[str], constrained: bool
    ) -> list[list[Any]]:
        """A task type overrides this if it needs the text, and `decode` otherwise."""
        return self.decode(log_probs, [example.target_count for example in examples], labels, constrained)

    def decode(
        self, log_probs: np.ndarray, target_counts: Sequence[int], labels: Sequence[str], constrained: bool
    ) -> list[list[str]]:
        """Return each example's labels. `constrained` excludes label sequences that are invalid for the task type."""
        paths = np.split(log_probs.argmax(axis=1), np.cumsum(target_counts)[:-1])
        return [[labels[index] for index in path] for path in paths]

    def compute_confidences(self, log_probs: np.ndarray, decoded: Labels, labels: Sequence[str]) -> np.ndarray:
        """The probability of each decoded label, over all examples in order."""
        column_indices = {label: column for column, label in enumerate(labels)}
        columns = np.array([column_indices[label] for row in decoded for label in row], int)
        # All labels of a text share its one row.
        rows = (
            np.arange(len(columns)) if self.is_word_level else np.arange(len(decoded)).repeat(list(map(len, decoded)))
        )
        return np.exp(log_probs[rows, columns].astype(np.float64))

    def select_gold_probabilities(self, probabilities: np.ndarray, gold: Labels, labels: Sequence[str]) -> np.ndarray:
        """Return the probability of each gold label that is in `labels`."""
        gold_labels = np.array([label for row in gold for label in row])
        return probabilities[gold_labels[:, None] == np.array(labels)]

    def encode_main_decision(self, examples: Sequence[Example], labels: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """The columns of the distribution on which teachers are weighted, and each target's gold index in it, or -1."""
        columns = {label: column for column, label in enumerate(labels)}
        return np.arange(len(labels)), np.array([columns.get(label, -1) for item in examples for label in item.labels])

    def assign_pseudo_labels(
        self, examples: Sequence[Example], log_probs: np.ndarray, labels: Sequence[str]
    ) -> tuple[list[Example], list[np.ndarray]]:
        """The labeled examples and, if the head can learn from them, each example's probabilities."""
        probabilities = np.split(
            np.exp(log_probs).astype(np.float32), np.cumsum([item.target_count for item in examples])[:-1]
        )
        best_labels = (tuple(labels[column] for column in rows.argmax(1).tolist()) for rows in probabilities)
        return [replace(item, labels=row) for item, row in zip(examples, best_labels, strict=True)], probabilities

    def extract_annotations(self, labels: Sequence[str]) -> Iterable[tuple[int, int, str]]:
        """The (start, end, class) triples of one example. A prediction is correct if all three match."""
        return ((index, index + 1, label) for index, label in enumerate(labels))

    def describe_annotations(self, words: Sequence[str], labels: Sequence[Any]) -> list[tuple[Any, str]]:
        """For a report's errors: each annotation's position, and its description."""
        return [
            (start, f"{' '.join(words[start:end])} ({name})") if words else (0, name)
            for start, end, name in self.extract_annotations(labels)
        ]

    def count_matches(self, gold: Labels, predicted: Labels) -> tuple[list[str], np.ndarray]:
        """Return the classes, and the gold, predicted and true positive counts with shape (examples, 3, classes)."""
        gold_set, predicted_set = (
            {(index, *annotation) for index, row in enumerate(rows) for annotation in self.extract_annotations(row)}
            for rows in (gold, predicted)
        )
        columns = {name: column for column, name in enumerate(sorted({item[-1] for item in gold_set | predicted_set}))}
        counts = np.zeros((len(gold), 3, len(columns)), np.int32)
        for row, annotations in enumerate((gold_set, predicted_set, gold_set & predicted_set)):
            indices = np.array([(item[0], columns[item[-1]]) for item in annotations], int).reshape(-1, 2)
            np.add.at(counts[:, row], tuple(indices.T), 1)
        return list(columns), counts

    def compute_metrics(self, totals: np.ndarray) -> dict[str, np.ndarray]:
        """`totals` is `count_matches` summed over examples. Leading axes are kept, to vectorize the bootstrap."""
        gold, predicted, true_positives = np.moveaxis(totals, -2, 0)
        f1 = 2 * true_positives / np.maximum(gold + predicted, 1)
        averages = {
            "micro": 2 * true_positives.sum(-1) / np.maximum((gold + predicted).sum(-1), 1),
            "macro": f1.sum(-1) / np.maximum((gold + predicted > 0).sum(-1), 1),
            "weighted": (f1 * gold).sum(-1) / np.maximum(gold.sum(-1), 1),
        }
        return {name: averages[average] for name, average in self.f1_averages.items()}

    def describe_split(self, examples: Sequence[Example]) -> dict[str, Any]:
        """Additional statistics for `lugha inspect`."""
        return {}

    @abstractmethod
    def serialize_prediction(self, example: Example, predicted: Sequence[Any]) -> dict[str, Any]:
        """The record in a run's prediction file, which holds the gold labels too."""

    @abstractmethod
    def parse_prediction(self, record: Mapping[str, Any]) -> tuple[Example, list[Any]]:
        """The inverse of `serialize_prediction`."""

    def keep_input_annotations(self, example: Example, predicted: list[Any], labels: Sequence[str]) -> list[Any]:
        """Add the annotations of a prediction's input that a model with these `labels` does not predict."""
        return predicted

    @abstractmethod
    def format_prediction(
        self, text: str, offsets: Sequence[Span], labels: list[Any], confidences: list[float]
    ) -> dict[str, Any]:
        """The output of `lugha predict`. `offsets` locates each target in `text`, and is empty for a blank text."""


def log_softmax(logits: np.ndarray) -> np.ndarray:
    return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
