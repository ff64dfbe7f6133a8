"""The precision of the report's disputed labels, on errors planted in 5% of the training examples.

    python benchmarks/disputed_labels.py MAX_EXAMPLES TASK...

An error replaces a text's label, a word's tag, or the type of an entity (or removes it). A disputed label counts as
correct only if that very label was changed, so the dataset's own errors count against the precision.
"""

import random
import sys
from dataclasses import replace

from finetune.experiment.diagnosis import diagnose_dataset
from lugha_core.datasets.loading import load_task_dataset

ERROR_FRACTION = 0.05


def plant_error(example, task_type, classes, rng):
    start, end, old_class = rng.choice(list(task_type.extract_annotations(example.labels)))
    new_class = rng.choice([name for name in classes if name != old_class])
    labels = [new_class] * (end - start)
    if task_type.has_spans and new_class != "O":
        labels = [f"{'I' if index else 'B'}-{new_class}" for index in range(end - start)]
    return replace(example, labels=(*example.labels[:start], *labels, *example.labels[end:]))


def main(max_example_count, *tasks):
    print("| Task | Examples | Planted | Listed | Precision | Precision of the first 20 |")
    for task in tasks:
        dataset, rng = load_task_dataset(task), random.Random(0)
        task_type, sample = (
            dataset.task_type,
            rng.sample(dataset.train, min(int(max_example_count), len(dataset.train))),
        )
        original = [replace(example, source_location=str(index)) for index, example in enumerate(sample)]
        candidates = [index for index, item in enumerate(original) if any(task_type.extract_annotations(item.labels))]
        train, classes = list(original), sorted(set(map(task_type.get_label_class, dataset.labels)))
        for index in (planted := rng.sample(candidates, round(ERROR_FRACTION * len(train)))):
            train[index] = plant_error(train[index], task_type, classes, rng)
        disputes = diagnose_dataset(replace(dataset, train=train))["disputed_labels"]
        hits = [original[int(item["location"])].labels[item["index"]] != item["gold"] for item in disputes]
        precisions = (f"{sum(items) / max(len(items), 1):.2f}" for items in (hits, hits[:20]))
        print(f"| `{task}` | {len(train):,} | {len(planted)} | {len(hits)} | {' | '.join(precisions)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
