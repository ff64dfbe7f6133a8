"""Raw text to entities on one core: a bundle, its fine-tuning run, and spaCy. Linux only.

python benchmarks/inference_speed.py RUN BUNDLE TASK --spacy PYTHON DIRECTORY [--earlier SOURCE MODEL]

Each command is a new process that reads the detokenized test, dev and training sentences, and prints JSON Lines. Its
start is the time for one sentence, which the speed excludes. spaCy is trained in DIRECTORY unless that holds a model.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from finetune.data import TrainingData
from lugha_core.datasets.loading import load_task_dataset
from lugha_core.tasks.detokenization import detokenize_examples
from lugha_core.tasks.token_classification import extract_spans

SPACY_SCRIPT = Path(__file__).with_name("spacy_peer.py")
# A child's peak memory includes its parent's at the fork, so a small process starts it.
LAUNCHER = """
import os, resource, subprocess, sys, time
os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
start = time.perf_counter()
subprocess.run(sys.argv[2:], stdout=open(sys.argv[1], "wb"), check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)
"""


def train_spacy(python, directory, dataset):
    directory.mkdir(parents=True, exist_ok=True)
    for split, examples in {
        "train": TrainingData.from_tasks([dataset], "nfc", [], False).train,
        "dev": dataset.dev,
    }.items():
        rows = [
            {
                "words": example.words,
                "tags": example.labels,
                "spaces": [text[end : end + 1] == " " for _, end in offsets],
            }
            for example, (text, offsets) in zip(examples, detokenize_examples(examples), strict=True)
        ]
        (directory / f"{split}.json").write_text(json.dumps(rows))
    subprocess.run([python, SPACY_SCRIPT, "train", directory], check=True)


def run_command(command, source_directory, input_file):
    """Return the wall seconds, the CPU seconds and the peak bytes. The output goes beside `input_file`."""
    environment = os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": str(source_directory or "")}
    arguments = [sys.executable, "-S", "-c", LAUNCHER, input_file.with_suffix(".jsonl"), *command, input_file]
    return list(map(float, subprocess.check_output(arguments, env=environment, cwd=input_file.parent).split()))


def compute_test_f1(output_file, examples):
    gold = {
        (index, offsets[start][0], offsets[end - 1][1], label)
        for index, (example, (_, offsets)) in enumerate(zip(examples, detokenize_examples(examples), strict=True))
        for start, end, label in extract_spans(example.labels)
    }
    rows = map(json.loads, output_file.read_bytes().splitlines()[: len(examples)])
    predicted = {
        (index, *map(span.get, ("start", "end", "label"))) for index, row in enumerate(rows) for span in row["entities"]
    }
    return 2 * len(gold & predicted) / (len(gold) + len(predicted))


def parse_options():
    def get_absolute_path(argument):
        return Path(argument).absolute()  # Resolving a symbolic link would leave a virtual environment.

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=get_absolute_path)
    parser.add_argument("bundle", type=get_absolute_path)
    parser.add_argument("task")
    parser.add_argument("--bundle-python", default=sys.executable, help="with only the bundle's requirements")
    parser.add_argument("--spacy", nargs=2, type=get_absolute_path, metavar=("PYTHON", "DIRECTORY"), required=True)
    parser.add_argument("--earlier", nargs=2, type=get_absolute_path, metavar=("SOURCE", "MODEL"), help="an old lugha")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--limit", type=int, help="the maximum number of sentences")
    parser.add_argument("--clock", choices=("wall", "cpu"), default="wall", help="cpu suits a loaded machine")
    return parser.parse_args()


def main():
    options = parse_options()
    dataset, (spacy_python, spacy_directory) = load_task_dataset(options.task), options.spacy
    if not (spacy_directory / "model-best").exists():
        train_spacy(spacy_python, spacy_directory, dataset)
    lugha = [sys.executable, "-m", "lugha", "predict"]
    # By name: the command, the directory that it imports lugha from, and the model's directory.
    commands = {
        "`BUNDLE/predict.py`": ([options.bundle_python, options.bundle / "predict.py"], None, options.bundle),
        "spaCy": (
            [spacy_python, SPACY_SCRIPT.absolute(), "predict", spacy_directory],
            None,
            spacy_directory / "model-best",
        ),
        "`lugha predict RUN`": ([*lugha, options.run], Path(__file__).absolute().parents[1], options.run / "model"),
    }
    if options.earlier:
        commands["The same, earlier lugha"] = ([*lugha, options.earlier[1]], *options.earlier)
    examples, clock = (dataset.test + dataset.dev + dataset.train)[: options.limit], int(options.clock == "cpu")
    texts, word_count = [text for text, _ in detokenize_examples(examples)], sum(len(item.words) for item in examples)
    print(f"{word_count:,} words; the median {options.clock} time of {options.repeats} runs\n")
    print("| | Words/s | Start (s) | Peak memory (MB) | Size (MB) | Test F1 |\n|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as directory:
        (short_file := Path(directory, "short.txt")).write_text(texts[0] + "\n")
        (long_file := Path(directory, "long.txt")).write_text("\n".join(texts) + "\n")
        for name, (command, source_directory, model_directory) in commands.items():
            runs = [
                [run_command(command, source_directory, file) for _ in range(options.repeats)]
                for file in (short_file, long_file)
            ]
            start, total = (statistics.median(run[clock] for run in file_runs) for file_runs in runs)
            size = sum(file.stat().st_size for file in model_directory.rglob("*") if file.is_file())
            f1 = compute_test_f1(long_file.with_suffix(".jsonl"), dataset.test[: options.limit])
            speed, peak = word_count / (total - start), max(run[2] for run in runs[1])
            print(
                f"| {name} | {speed:,.0f} | {start:.2f} | {peak / 1e6:.0f} | {size / 1e6:.1f} | {f1:.3f} |", flush=True
            )


if __name__ == "__main__":
    main()
