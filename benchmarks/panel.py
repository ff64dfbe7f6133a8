"""Judges a change to the recipe on dev, over many languages at once. It never reads a test score.

    python benchmarks/panel.py DATA OUT base [--quick]
    python benchmarks/panel.py DATA OUT NAME [--quick] [--set STAGE.KEY=VALUE]... [--changed STAGE] [--against base]

A variant is a NAME with settings for clean, tokenizer, pretrain and finetune. Every stage runs by steps, and is
cached under a hash of its settings and inputs, so a variant repeats only the stages that it changes. A second call
resumes. After a change to the code, `--changed` names the first stage that it affects.
"""

import argparse
import os
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev

from filelock import FileLock
from scipy.special import stdtrit

from cleaning import CleanSettings, clean
from finetune import FinetuneSettings, finetune
from lugha_core.corpus.dataset import Corpus, read_text_batches
from lugha_core.corpus.sampling import sample_documents
from lugha_core.datasets.loading import load_task_dataset
from lugha_core.io.atomic import read_json, write_file_atomic, write_json
from lugha_core.io.hashing import hash_json
from lugha_core.runs.output_directory import count_usable_cores
from lugha_core.runs.settings import apply_overrides, parse_settings
from lugha_core.runs.workers import create_worker_pool
from pretrain import PretrainSettings, pretrain
from tokenizer_training import TokenizerSettings, train_tokenizer

STAGES = {
    "clean": (clean, CleanSettings),
    "tokenizer": (train_tokenizer, TokenizerSettings),
    "pretrain": (pretrain, PretrainSettings),
    "finetune": (finetune, FinetuneSettings),
}
SMALL_CORPUS_BYTES = 3_000_000
# About what two cores give pretraining in a run of 30 minutes, and in one of 15.
PRETRAINING_STEPS = {"full": 6_000, "3 MB": 3_000}
QUICK_STEPS = 1_000
QUICK_UNLABELED_WORDS = 100_000


@dataclass(frozen=True)
class Cell:
    group: str
    task: str
    corpus_size: str

    @property
    def language(self):
        return self.task.rpartition("/")[2]

    @property
    def name(self):
        return f"{self.task}, {self.corpus_size}"


LANGUAGES = ("zul", "xho", "swa", "nya", "sna", "hau")
TAGGING_TASKS = {
    "NER": [*(f"masakhaner2/{language}" for language in LANGUAGES), "masakhaner1/amh"],
    "POS": [f"masakhapos/{language}" for language in LANGUAGES],
}
CLASSIFICATION_TASKS = [
    "masakhanews/xho",
    "masakhanews/sna",
    "sib200/zul",
    "sib200/nya",
    "afrisenti/swa",
    "afrisenti/amh",
]
CELLS = [
    *(
        Cell(group, task, size)
        for size in PRETRAINING_STEPS
        for group, tasks in TAGGING_TASKS.items()
        for task in tasks
    ),
    *(Cell("Classification", task, "full") for task in CLASSIFICATION_TASKS),
]
QUICK_CELLS = [
    *(
        Cell("NER", task, "3 MB")
        for task in ("masakhaner2/zul", "masakhaner2/swa", "masakhaner2/hau", "masakhaner1/amh")
    ),
    *(Cell("POS", task, "3 MB") for task in ("masakhapos/zul", "masakhapos/hau")),
    *(Cell("Classification", task, "3 MB") for task in ("sib200/zul", "afrisenti/swa")),
]


def prepare_raw_text(cell, options):
    directory = options.data / "corpora" / cell.language
    if cell.corpus_size == "full":
        return str(directory)
    path = options.directory / "text" / f"{cell.language}.parquet"
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            sample = sample_documents(
                read_text_batches(Corpus.from_sources([str(directory)]).train), SMALL_CORPUS_BYTES
            )
            with write_file_atomic(path) as temporary_path:
                sample.to_frame("text").write_parquet(temporary_path)
    return str(path)


def run_stage(stage, values, options, is_variant=True):
    """Return the stage's directory and summary. `values` name the directories before it, so the hash covers those."""
    function, settings_class = STAGES[stage]
    values = values | (options.settings.get(stage, {}) if is_variant else {})
    code_version = options.name if is_variant and stage == options.changed else None
    directory = options.directory / stage / hash_json([values, code_version])[:12]
    directory.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(directory.with_suffix(".lock")):  # Cells of one language share their encoder.
        return str(directory), function(parse_settings(settings_class, values), directory)


def score_cell(cell, options):
    """The encoder's mean dev score over the seeds, and that of the task type's classical baseline."""
    tasks = sorted({other.task for other in CELLS if other.language == cell.language})
    cleaning = {"inputs": [prepare_raw_text(cell, options)], "exclude": tasks, "trusted_tasks": tasks}
    corpora = {cell.language: [run_stage("clean", cleaning, options)[0]]}
    tokenizer, _ = run_stage("tokenizer", {"corpora": corpora}, options)
    steps = QUICK_STEPS if options.quick else PRETRAINING_STEPS[cell.corpus_size]
    pretraining = {
        "corpora": corpora,
        "tokenizer": tokenizer,
        "model": "bert-tiny",
        "steps": steps,
        "seed": options.seed,
    }
    encoder, _ = run_stage("pretrain", pretraining, options)
    task_type = load_task_dataset(cell.task).task_type
    tuning = {"model": encoder, "task": cell.task, "seeds": options.seeds, "first_seed": options.seed}
    tuning |= {"unlabelled_words": QUICK_UNLABELED_WORDS} if options.quick and task_type.is_word_level else {}
    baseline = {"model": task_type.default_baseline, "task": cell.task}
    summaries = run_stage("finetune", tuning, options)[1], run_stage("finetune", baseline, options, False)[1]
    return [summary["dev"][summary["metric"]]["mean"] for summary in summaries]


def format_mean_difference(differences):
    """In points, with Student's 95% interval over the cells."""
    mean, count = 100 * fmean(differences), len(differences)
    if count < 2:
        return f"{mean:+.1f}"
    margin = 100 * stdtrit(count - 1, 0.975) * stdev(differences) / count**0.5
    return f"{mean:+.1f} ({mean - margin:+.1f} to {mean + margin:+.1f})"


def print_comparison(cells, scores, reference, reference_name):
    print(f"| Dev | Score | Against {reference_name} | Against the CRF or TF-IDF |\n|---|---|---|---|")
    groups = defaultdict(list)
    for cell in cells:
        groups[cell.name].append(cell.name)
    for cell in cells:
        groups[f"**{cell.group}, {cell.corpus_size}**"].append(cell.name)
    for title, names in (*groups.items(), ("**All**", [cell.name for cell in cells])):
        paired = [scores[name][0] - reference[name][0] for name in names if name in reference]
        classical = [scores[name][0] - scores[name][1] for name in names]
        columns = f"{fmean(scores[name][0] for name in names):.3f}", format_mean_difference(paired) if paired else ""
        print(f"| {title} | {' | '.join(columns)} | {format_mean_difference(classical)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("directory", type=Path)
    parser.add_argument("name")
    parser.add_argument("--set", action="append", default=[], metavar="STAGE.KEY=VALUE")
    parser.add_argument("--changed", choices=STAGES)
    parser.add_argument("--against", default="base")
    parser.add_argument("--quick", action="store_true", help="eight cells from 3 MB, with shorter training")
    parser.add_argument(
        "--only", nargs="+", default=[""], help="keep the cells whose group or task contains one of these"
    )
    parser.add_argument("--seed", type=int, default=0, help="seeds pretraining, and is the first fine-tuning seed")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--workers", type=int, default=count_usable_cores())
    options = parser.parse_args()
    os.environ["LUGHA_DATA"] = str(options.data)
    options.settings = {}
    apply_overrides(options.settings, options.set)
    if unknown := options.settings.keys() - STAGES.keys():
        parser.error(f"--set {unknown.pop()}: the stages are {', '.join(STAGES)}")
    cells = QUICK_CELLS if options.quick else CELLS
    cells = [cell for cell in cells if any(text in f"{cell.group} {cell.task}" for text in options.only)]
    # One thread for each cell gives more throughput than all threads for one, and the same scores for any `--workers`.
    with create_worker_pool(options.workers, 1) as pool:
        futures = {cell.name: pool.submit(score_cell, cell, options) for cell in cells}
        scores = {name: future.result() for name, future in futures.items()}
    path = options.directory / ("scores-quick.json" if options.quick else "scores.json")
    with FileLock(path.with_suffix(".lock")):
        variants = read_json(path) if path.exists() else {}
        variants[options.name] = variants.get(options.name, {}) | scores
        write_json(path, variants)
    reference = variants.get(options.against, {}) if options.against != options.name else {}
    print_comparison(cells, scores, reference, options.against)


if __name__ == "__main__":
    main()
