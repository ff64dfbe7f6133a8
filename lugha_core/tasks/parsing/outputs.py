"""A parser's output labels. They form groups, and a word has one distribution over each group.

A relation is its own label. The others are `GROUP=VALUE`: `head=-2`, `upos=NOUN`, `feats:Number=Sing` or `lemma=RULE`.
A head is an offset from its dependent, and 0 for the root word. So every word has the same columns in any sentence, and
ensembles, teachers and stored probabilities need nothing specific to trees.
"""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from lugha_core.tasks.parsing.annotations import (
    UNFILLED,
    WordAnnotation,
    is_root_relation,
    parse_features,
    strip_subtype,
)
from lugha_core.tasks.parsing.lemma_rules import IDENTITY_RULE, apply_lemma_rule, derive_lemma_rule
from lugha_core.tasks.parsing.trees import decode_tree

MAX_ARC_LENGTH = 100
_MAX_LEMMA_RULE_COUNT = 1_000
_FEATURE_PREFIX = "feats:"
_HEAD_LABELS = [f"head={offset}" for offset in range(-MAX_ARC_LENGTH, MAX_ARC_LENGTH + 1)]

type Sentences = Sequence[Sequence[WordAnnotation]]


def list_output_labels(sentences: Sentences) -> list[str]:
    """A column that no word fills has no group."""
    words = [word for sentence in sentences for word in sentence]
    labels = {f"upos={word.upos}" for word in words if word.upos != UNFILLED}
    for feats in {word.feats for word in words}:
        pairs = parse_features(feats).items()
        labels.update(f"{_FEATURE_PREFIX}{name}={item}" for name, value in pairs for item in (value, UNFILLED))
    if rules := Counter(derive_lemma_rule(word.form, word.lemma) for word in words if word.lemma != UNFILLED):
        labels.update(f"lemma={rule}" for rule in [IDENTITY_RULE, *dict(rules.most_common(_MAX_LEMMA_RULE_COUNT))])
    # The metrics ignore subtypes, so a model knows `obl` even if it has seen only `obl:arg`.
    relations = {relation for word in words for relation in (word.deprel, strip_subtype(word.deprel))}
    return [*sorted(relations), *_HEAD_LABELS, *sorted(labels)]


@lru_cache(16)
def get_output_layout(labels: tuple[str, ...]) -> "OutputLayout":
    return OutputLayout(labels)


class OutputLayout:
    """Converts between annotations and the columns of `labels`, which may be in any order."""

    def __init__(self, labels: Sequence[str]) -> None:
        self._columns: dict[str, dict[str, int]] = {"head": {}, "deprel": {}}
        for column, label in enumerate(labels):
            group, value = label.split("=", 1) if "=" in label else ("deprel", label)
            self._columns.setdefault(group, {})[value] = column
        self._columns["head"] = dict(sorted(self._columns["head"].items(), key=lambda item: int(item[0])))
        self.groups = {group: np.array(list(columns.values())) for group, columns in self._columns.items()}
        """The columns of each group, starting with the heads by ascending offset, and then the relations."""
        self._values = {group: list(columns) for group, columns in self._columns.items()}
        self._feature_groups = sorted((name for name in self.groups if name.startswith(_FEATURE_PREFIX)), key=str.lower)
        self.unpredicted_columns = {"lemma", "upos", "feats"} - {name.partition(":")[0] for name in self.groups}

    def encode_annotations(self, sentences: Sentences, group_count: int | None = None) -> np.ndarray:
        """Each word's column in each of the first `group_count` groups, or -1 where no label has its value."""
        groups, rows = list(self._columns.items())[:group_count], []
        for sentence in sentences:
            for word_id, word in enumerate(sentence, 1):
                values = {"head": str(word.head and word.head - word_id), "deprel": word.deprel}
                if len(groups) > len(values):
                    values |= {_FEATURE_PREFIX + name: value for name, value in parse_features(word.feats).items()}
                    values["upos"] = word.upos
                    values["lemma"] = "" if word.lemma == UNFILLED else derive_lemma_rule(word.form, word.lemma)
                rows.append([columns.get(values.get(group, UNFILLED), -1) for group, columns in groups])
        return np.array(rows)

    def decode_sentences(self, log_probs: np.ndarray, sentences: Sequence[Sequence[str]]) -> list[list[WordAnnotation]]:
        """`sentences` holds the forms."""
        forms = [form for sentence in sentences for form in sentence]
        ends = np.cumsum(list(map(len, sentences))).tolist()
        arc_scores = np.split(log_probs[:, self.groups["head"]], ends[:-1])
        heads = [head for scores in arc_scores for head in decode_tree(_expand_arc_scores(scores))[1:]]
        tags = self._select_values(log_probs, "upos") if "upos" in self.groups else [UNFILLED] * len(forms)
        lemmas = self._decode_lemmas(log_probs, forms) if "lemma" in self.groups else [UNFILLED] * len(forms)
        feats, relations = self._decode_features(log_probs), self._decode_relations(log_probs, heads)
        words = list(map(WordAnnotation, forms, lemmas, tags, feats, heads, relations))
        return [words[start:end] for start, end in zip([0, *ends], ends, strict=False)]

    def _select_values(self, log_probs: np.ndarray, group: str) -> list[str]:
        return list(map(self._values[group].__getitem__, log_probs[:, self.groups[group]].argmax(1).tolist()))

    def _decode_relations(self, log_probs: np.ndarray, heads: list[int]) -> list[str]:
        scores, relations = log_probs[:, self.groups["deprel"]], self._values["deprel"]
        if (is_root := np.array(list(map(is_root_relation, relations)))).any():
            scores = np.where(is_root == (np.array(heads) == 0)[:, None], scores.clip(min=-1e30), -np.inf)
        return [relations[index] for index in scores.argmax(1).tolist()]

    def _decode_features(self, log_probs: np.ndarray) -> list[str]:
        names = [group.removeprefix(_FEATURE_PREFIX) for group in self._feature_groups]
        rows = list(zip(*(self._select_values(log_probs, group) for group in self._feature_groups), strict=True))
        cells = {
            row: "|".join(f"{name}={value}" for name, value in zip(names, row, strict=True) if value != UNFILLED)
            for row in set(rows)
        }
        return [cells[row] or UNFILLED for row in rows] or [UNFILLED] * len(log_probs)

    def _decode_lemmas(self, log_probs: np.ndarray, forms: list[str]) -> list[str]:
        """Apply the most probable rule that fits the form."""
        lemmas, rules = (
            list(map(apply_lemma_rule, forms, self._select_values(log_probs, "lemma"))),
            self._values["lemma"],
        )
        for index in [index for index, lemma in enumerate(lemmas) if not lemma]:
            ranking = np.argsort(-log_probs[index, self.groups["lemma"]]).tolist()
            lemmas[index] = next(filter(None, (apply_lemma_rule(forms[index], rules[i]) for i in ranking)), UNFILLED)
        return lemmas


def _expand_arc_scores(scores_by_offset: np.ndarray) -> np.ndarray:
    """Convert one sentence's head columns to the argument of `decode_tree`."""
    word_count = len(scores_by_offset)
    radius, indices = min(word_count - 1, MAX_ARC_LENGTH), np.arange(word_count)[:, None]
    padded = np.full((word_count + 1, word_count + 2 * radius + 1), -np.inf)
    band = scores_by_offset[:, MAX_ARC_LENGTH - radius : MAX_ARC_LENGTH + radius + 1]
    padded[indices + 1, indices + 1 + np.arange(2 * radius + 1)] = band
    scores = padded[:, radius : radius + word_count + 1]
    scores[1:, 0] = scores_by_offset[:, MAX_ARC_LENGTH]
    return scores
