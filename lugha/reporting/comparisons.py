"""For each task: the best model on dev, and significance tests on the test split."""

import math
from dataclasses import dataclass
from functools import lru_cache
from statistics import fmean
from typing import Any

from lugha_core.evaluation.predictions import Predictions, build_scored_mask, read_predictions
from lugha_core.evaluation.significance import (
    ALPHA,
    PERMUTATION_COUNT,
    ScoreDifference,
    apply_holm_correction,
    count_seed_matches,
    run_permutation_test,
)
from lugha_core.runs.output_directory import Summary
from lugha_core.runs.results import get_split_name
from lugha_core.runs.units import pluralize
from lugha_core.tasks import TASK_TYPES


@dataclass
class PairwiseTest:
    model: Summary
    reference: Summary
    difference: ScoreDifference
    corrected_p: float = 1.0

    @property
    def verdict(self) -> str:
        if self.has_different_splits:
            return "not comparable, as only one was trained on copies of dev or test text"
        if self.corrected_p >= ALPHA:
            return "no detectable difference"
        if self.lacks_seeds:
            return "inconclusive, as one seed cannot separate the recipe from the seed"
        return "significantly better" if self.difference.value > 0 else "significantly worse"

    @property
    def interval(self) -> tuple[float, float]:
        """Corrected by the same factor as the p-value, so it excludes 0 if and only if `corrected_p < ALPHA`."""
        return self.difference.compute_interval(ALPHA * self.difference.p_value / self.corrected_p)

    @property
    def has_different_splits(self) -> bool:
        """Whether one model's official split includes examples that were dropped for the other."""
        sides = (self.model, self.reference)
        has_dropped_copies = any(side.get("dropped_train_examples") for side in sides)
        return has_dropped_copies and set(map(get_split_name, sides)) == {"official", "decontaminated"}

    @property
    def lacks_seeds(self) -> bool:
        """Whether a neural model has one seed, which leaves its variance unknown."""
        return any(len(side["seeds"]) == 1 and "epoch" in side["seeds"][0] for side in (self.model, self.reference))

    def to_dict(self, task: str) -> dict[str, Any]:
        names = {"task": task, "model": self.model["model"], "against": self.reference["model"]}
        estimate = {"difference": self.difference.value, "interval": self.interval}
        return names | estimate | {"corrected_p": self.corrected_p, "verdict": self.verdict}


@dataclass(frozen=True)
class TaskComparison:
    task: str
    results: list[Summary]
    ranking: list[Summary]
    """By descending dev score, without the models that were trained on test text."""
    tests: list[PairwiseTest]

    @property
    def top_two_test(self) -> PairwiseTest | None:
        return self.tests[0] if self.tests else None

    def format_conclusion(self) -> str:
        if not self.ranking:
            return "every model was trained on the test text, so none can be recommended."
        best = self.ranking[0]
        score = f"a test {best['metric']} of {get_test_score(best):.3f}"
        if not (test := self.top_two_test):
            return f"{best['model']} has {score}."
        points = pluralize(round(abs(100 * test.difference.value), 1), "point")
        margin = f"{points} {'ahead of' if test.difference.value >= 0 else 'behind'} {test.reference['model']}"
        caveat = ""
        for side in (side for side in (test.model, test.reference) if side["collapsed_seeds"]):
            caveat += f" The mean of {side['model']} includes collapsed seeds: {side['collapsed_seeds']}."
        return f"{best['model']} is best on dev, with {score}. That is {margin}: {test.verdict}.{caveat}"


def compare_models(results: list[Summary], against: str | None) -> list[TaskComparison]:
    """The Holm correction covers the tests of all tasks."""
    tasks = dict.fromkeys(result["task"] for result in results)
    # The smallest possible p-value must remain below ALPHA after the correction.
    permutation_count = max(PERMUTATION_COUNT, math.ceil(2 * len(results) / ALPHA))
    comparisons = [
        _compare_task(task, [item for item in results if item["task"] == task], against, permutation_count)
        for task in tasks
    ]
    tests = [test for comparison in comparisons for test in comparison.tests]
    for test, corrected in zip(tests, apply_holm_correction([test.difference.p_value for test in tests]), strict=True):
        test.corrected_p = corrected
    return comparisons


def get_test_score(result: Summary) -> float:
    return result["test"][result["metric"]]["mean"]


def load_test_predictions(result: Summary, seed: int) -> Predictions:
    return read_predictions(result["directory"], result, "test", seed)


def _compare_task(task: str, results: list[Summary], against: str | None, permutation_count: int) -> TaskComparison:
    ranking = sorted((result for result in results if not result["leaked_share"]), key=_get_dev_score, reverse=True)

    @lru_cache(2)
    def load_seeds(rank: int) -> list[Predictions]:
        return [load_test_predictions(ranking[rank], seed["seed"]) for seed in ranking[rank]["seeds"]]

    def compare_pair(left: int, right: int) -> PairwiseTest:
        task_type, mask = TASK_TYPES[ranking[left]["kind"]], build_scored_mask([ranking[left], ranking[right]], "test")
        seeds = [seed.select(mask) for seed in load_seeds(left) + load_seeds(right)]
        counts = count_seed_matches(task_type, seeds[0].list_gold(task_type), [seed.predicted for seed in seeds])
        boundary = len(load_seeds(left))
        difference = run_permutation_test(task_type, counts[:boundary], counts[boundary:], permutation_count)
        return PairwiseTest(ranking[left], ranking[right], difference)

    reference = next((rank for rank, result in enumerate(ranking) if result["model"] == against), 0)
    pairs = [(rank, reference) for rank in range(len(ranking)) if rank != reference and {rank, reference} != {0, 1}]
    tests = [compare_pair(*pair) for pair in [(0, 1), *pairs]] if len(ranking) > 1 else []
    return TaskComparison(task, results, ranking, tests)


def _get_dev_score(result: Summary) -> float:
    """A zero-shot task without a dev split falls back to the dev score of the training task."""
    if "dev" in result:
        return result["dev"][result["metric"]]["mean"]
    return fmean(seed["dev_score"] for seed in result["seeds"])
