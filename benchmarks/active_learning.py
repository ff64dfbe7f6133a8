"""Simulates labeling in rounds with `predict --least-confident`, against random choice. The model is the CRF.

python benchmarks/active_learning.py TASK... [--seeds 3] [--pool 2000]

Each seed draws a pool from the training split and labels 100 of its sentences at random. Each round retrains and adds
sentences with their gold labels. Scores are on dev. The least confident sentences are long, so a second random
baseline gets as many words as they have.
"""

import argparse
import itertools
import random
import statistics
import tempfile
from collections import defaultdict
from pathlib import Path

from finetune import FinetuneSettings, Predictor, finetune
from finetune.inference.selection import select_least_confident
from finetune.inference.streaming import Record
from lugha_core.datasets.loading import load_task_dataset

SIZES, REPORTED_SIZES = (100, 200, 350, 500), (200, 500)


def train_model(train, dev, parent):
    """Return the run's directory and its dev score."""
    directory = Path(tempfile.mkdtemp(dir=parent))
    (directory / "task").mkdir()
    for split, examples in {"train": train, "dev": dev, "test": dev[:10]}.items():  # A run needs a test split.
        blocks = ("".join(map("{}\t{}\n".format, example.words, example.labels)) + "\n" for example in examples)
        (directory / "task" / f"{split}.conll").write_text("".join(blocks), encoding="utf-8")
    summary = finetune(FinetuneSettings("crf", str(directory / "task"), folds=1), directory / "run")
    return directory / "run", summary["dev"][summary["metric"]]["mean"]


def count_words(examples):
    return sum(len(example.words) for example in examples)


def simulate_labeling(pool, dev, directory):
    """Yield the size, the strategy, the dev score and the number of labeled words. `pool` is shuffled."""
    labeled = pool[: SIZES[0]]
    model, _ = train_model(labeled, dev, directory)
    for size in SIZES[1:]:
        labeled_set = set(labeled)
        results = Predictor(model).predict_records(Record(example) for example in pool if example not in labeled_set)
        labeled = labeled + [record.example for record, _ in select_least_confident(results, size - len(labeled))]
        model, score = train_model(labeled, dev, directory)
        if size in REPORTED_SIZES:
            yield size, "least confident", score, (word_count := count_words(labeled))
            equal_size = sum(total <= word_count for total in itertools.accumulate(len(item.words) for item in pool))
            for name, examples in {"random": pool[:size], "random, as many words": pool[:equal_size]}.items():
                yield size, name, train_model(examples, dev, directory)[1], count_words(examples)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--pool", type=int, default=2_000)
    options = parser.parse_args()
    print("| Task | Sentences | Choice | Words | Dev score | By seed |\n|---|--:|---|--:|--:|---|")
    for task in options.tasks:
        dataset, results = load_task_dataset(task), defaultdict(list)
        for seed in range(options.seeds):
            with tempfile.TemporaryDirectory() as directory:
                pool = random.Random(seed).sample(dataset.train, options.pool)
                for size, name, *result in simulate_labeling(pool, dataset.dev, directory):
                    results[size, name].append(result)
        for (size, name), rows in results.items():
            scores, word_counts = zip(*rows, strict=True)
            cells = f"{statistics.fmean(word_counts):,.0f} | {statistics.fmean(scores):.3f}"
            print(
                f"| {task} | {size} | {name} | {cells} | {', '.join(f'{score:.3f}' for score in scores)} |", flush=True
            )


if __name__ == "__main__":
    main()
