"""The CRF's score from detokenized text against its score from gold words.

    python benchmarks/raw_text.py TASK... [--split test]

Treebanks are detokenized with their own spacing, other tasks by typographic conventions. From raw text, a word or an
entity is correct if its character offsets and its label are, so the F1 of a tagging task is comparable to its accuracy.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

from finetune import FinetuneSettings, Predictor, finetune
from lugha_core.datasets.loading import load_task_dataset
from lugha_core.io.manifest import MANIFEST_FILE
from lugha_core.tasks.detokenization import detokenize_examples
from lugha_core.text.word_segmenter import SEGMENTER_FILE


def compute_f1(expected, actual):
    return 200 * len(expected & actual) / (len(expected) + len(actual))


def collect_spans(results, key):
    return {(row, span["start"], span["end"], span["label"]) for row, item in enumerate(results) for span in item[key]}


def score_raw_text(directory, task_type, examples):
    """Return the word F1 and the task's F1."""
    sentences = detokenize_examples(examples)
    results = list(Predictor(directory).predict([text for text, _ in sentences]))
    words = {(row, *span) for row, (_, offsets) in enumerate(sentences) for span in offsets}
    annotations = {
        (row, offsets[start][0], offsets[end - 1][1], label)
        for row, (example, (_, offsets)) in enumerate(zip(examples, sentences, strict=True))
        for start, end, label in task_type.extract_annotations(example.labels)
    }
    word_f1 = compute_f1(words, {span[:3] for span in collect_spans(results, "words")})
    return word_f1, compute_f1(annotations, collect_spans(results, "entities" if task_type.has_spans else "words"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+")
    parser.add_argument("--split", choices=["dev", "test"], default="dev")
    options = parser.parse_args()
    print("| Task | Gold words | Raw text | Difference | Word F1 | Raw text, fixed rule |\n|---|---|---|---|---|---|")
    for task in options.tasks:
        dataset = load_task_dataset(task)
        examples = getattr(dataset, options.split)
        with tempfile.TemporaryDirectory() as directory:
            summary = finetune(FinetuneSettings("crf", task, seeds=1), directory)
            gold = 100 * summary[options.split][summary["metric"]]["mean"]
            word_f1, raw = score_raw_text(directory, dataset.task_type, examples)
            ignored = shutil.ignore_patterns(SEGMENTER_FILE, MANIFEST_FILE)
            copy = shutil.copytree(Path(directory, "model"), Path(directory, "without-segmenter"), ignore=ignored)
            _, fixed = score_raw_text(copy, dataset.task_type, examples)
        print(
            f"| {dataset.name} | {gold:.2f} | {raw:.2f} | {raw - gold:+.2f} | {word_f1:.2f} | {fixed:.2f} |", flush=True
        )


if __name__ == "__main__":
    main()
