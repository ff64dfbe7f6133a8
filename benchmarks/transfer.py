"""Dev scores of a tagger with few training sentences, with and without a related language.

    python benchmarks/transfer.py ENCODER TARGET RELATED OUT [--count 200] [--set KEY=VALUE]... [--rows ROW...]

The target's training split is cut to `--count` random sentences. Finished runs in OUT are not repeated.
"""

import argparse
import random
from pathlib import Path

from finetune import FinetuneSettings, finetune
from lugha_core.datasets.loading import load_task_dataset
from lugha_core.runs.results import format_mean_and_deviation
from lugha_core.runs.settings import apply_overrides, parse_settings

ROWS = ("weighted", "alone", "zero-shot", "unweighted")


def write_tagging_subset(task, count, directory):
    """Without a training file if `count` is 0."""
    dataset = load_task_dataset(task)
    splits = {"train": random.Random(0).sample(dataset.train, count), "dev": dataset.dev, "test": dataset.test}
    directory.mkdir(parents=True, exist_ok=True)
    for split, examples in splits.items():
        if sentences := ["".join(map("{} {}\n".format, example.words, example.labels)) for example in examples]:
            (directory / f"{split}.txt").write_text("\n".join(sentences), "utf-8")
    return str(directory)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("encoder", "target", "related"):
        parser.add_argument(name)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    arguments = parser.parse_args()
    for row in arguments.rows:
        count = 0 if row == "zero-shot" else arguments.count
        task = write_tagging_subset(arguments.target, count, arguments.output_directory / f"task-{count}")
        values = {"model": arguments.encoder, "task": task, "target_repeats": 1 if row == "unweighted" else None}
        values["transfer_from"] = None if row == "alone" else [arguments.related]
        apply_overrides(values, arguments.set)
        summary = finetune(parse_settings(FinetuneSettings, values), arguments.output_directory / row)
        before = (summary["self_training"] or {}).get("dev_score_before", float("nan"))
        print(f"| {row} | {before:.3f} | {format_mean_and_deviation(summary['dev'][summary['metric']])} |", flush=True)


if __name__ == "__main__":
    main()
