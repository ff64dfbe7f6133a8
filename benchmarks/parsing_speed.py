"""Raw text to trees, tags, features and lemmas on one core: a bundle, and spaCy's efficiency pipeline. Linux only.

python benchmarks/parsing_speed.py BUNDLE TREEBANK SPACY_PYTHON DIRECTORY [--spacy-steps N]

Each command is a new process that reads all of the treebank's `# text` lines, and prints JSON Lines. Its start is the
CPU time for one sentence, which the speed excludes. spaCy is trained in DIRECTORY unless that holds a model.
"""

import argparse
import re
import statistics
import subprocess
import sys
from pathlib import Path

from inference_speed import run_command

from lugha_core.datasets.loading import load_task_dataset

SPACY_PREDICTION = """
import json, sys, spacy
with open(sys.argv[2], encoding="utf-8") as lines:
    for doc in spacy.load(sys.argv[1]).pipe((line.removesuffix("\\n") for line in lines), batch_size=256):
        print(json.dumps(doc.to_json()))
"""


def train_spacy(python, treebank_directory, directory, step_count):
    def run_spacy(*arguments):
        subprocess.run([python, "-m", "spacy", *arguments], check=True, stdout=sys.stderr)

    options = ["--training.max_steps", str(step_count)] if step_count else []
    for split in ("train", "dev"):
        (path,) = treebank_directory.glob(f"*{split}.conllu")
        run_spacy("convert", path, directory, "--n-sents", "1")
        options += [f"--paths.{split}", directory / f"{path.stem}.spacy"]
    config, components = directory / "config.cfg", "morphologizer,parser,trainable_lemmatizer"
    run_spacy("init", "config", config, "--force", "--lang", "xx", "--optimize", "efficiency", "--pipeline", components)
    run_spacy("train", config, "--output", directory, *options)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("bundle", "treebank", "spacy_python", "directory"):
        parser.add_argument(name, type=str if name == "treebank" else lambda argument: Path(argument).absolute())
    parser.add_argument("--spacy-steps", type=int, help="by default, spaCy trains until it stops improving")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    dataset, directory = load_task_dataset(options.treebank), options.directory
    directory.mkdir(parents=True, exist_ok=True)
    if not (directory / "model-last").exists():
        train_spacy(options.spacy_python, dataset.path, directory, options.spacy_steps)
    examples = dataset.train + dataset.dev + dataset.test
    texts = [re.search("# text = (.*)", example.layers["comments"][0])[1] for example in examples]
    (short_file := directory / "short.txt").write_text(texts[0] + "\n")
    (long_file := directory / "long.txt").write_text("\n".join(texts) + "\n")
    commands = {
        "`BUNDLE/predict.py`": [sys.executable, options.bundle / "predict.py"],
        "spaCy": [options.spacy_python, "-c", SPACY_PREDICTION, directory / "model-last"],
    }
    word_count = sum(example.target_count for example in examples)
    print(f"{word_count:,} words\n\n| | Words per CPU second | Start (CPU s) | Peak memory (MB) |\n|---|--:|--:|--:|")
    for name, command in commands.items():
        runs = [[run_command(command, None, file) for _ in range(options.repeats)] for file in (short_file, long_file)]
        start, total = (statistics.median(run[1] for run in file_runs) for file_runs in runs)
        peak_bytes = max(run[2] for run in runs[1])
        print(f"| {name} | {word_count / (total - start):,.0f} | {start:.2f} | {peak_bytes / 1e6:.0f} |", flush=True)


if __name__ == "__main__":
    main()
