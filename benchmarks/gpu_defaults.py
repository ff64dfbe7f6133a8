"""Dev scores of pretraining settings on a GPU, over three languages, with no network.

    python benchmarks/gpu_defaults.py DATA OUT [--workers N]

Each row changes the default recipe, pretrains on a number of tokens, and fine-tunes for NER with two seeds and no
self-training. Workers share the GPU, so nothing here is a timing. A second call continues.
"""

import argparse
import os
from concurrent.futures import as_completed
from pathlib import Path

from cleaning import CleanSettings, clean
from finetune import FinetuneSettings, finetune
from lugha_core.runs.workers import create_worker_pool
from pretrain import PretrainSettings, pretrain
from tokenizer_training import TokenizerSettings, train_tokenizer

REGULARIZED = {"dropout": 0.1, "weight_decay": 0.1}
UNREGULARIZED = {"dropout": 0.0, "weight_decay": 0.01}
# Language, size, millions of tokens, and the other settings. `small` gets fewer tokens, since it is slower.
TRIALS = [
    *((language, "mini", 25, {}) for language in ("hau", "swa", "zul")),
    *((language, "tiny", 25, {}) for language in ("hau", "swa", "zul")),
    *((language, "small", 12, {}) for language in ("hau", "zul")),
    ("hau", "mini", 100, {}),
    *(
        (language, "mini", 25, changes)
        for changes in ({"batch_size": 32}, {"warm_start": False}, {"learning_rate": 4e-3})
        for language in ("hau", "zul")
    ),
    ("hau", "mini", 25, UNREGULARIZED),
    ("swa", "mini", 25, REGULARIZED),
]


def prepare_language(language, options):
    directory, text = options.output_directory / language, str(options.data / "corpora" / language)
    clean(CleanSettings([text], exclude=[f"masakhaner2/{language}"]), directory / "corpus")
    train_tokenizer(TokenizerSettings({language: [str(directory / "corpus")]}), directory / "tokenizer")


def run_trial(index, options):
    language, size, million_tokens, changes = TRIALS[index]
    directory, values = options.output_directory / language, {"batch_size": 128, "compile": False} | changes
    values |= {"steps": round(1e6 * million_tokens / (128 * values["batch_size"])), "validation_sequences": 256}
    corpora, encoder = {language: [str(directory / "corpus")]}, directory / f"encoder-{index}"
    settings = PretrainSettings(
        corpora, str(directory / "tokenizer"), f"bert-{size}", token_cache=str(directory / "tokens"), **values
    )
    summary = pretrain(settings, encoder)
    losses = [entry["languages"][language]["mlm_loss"] for entry in summary["validation_history"]]
    tuning = FinetuneSettings(str(encoder), f"masakhaner2/{language}", seeds=2, unlabelled_words=0, workers=1)
    scores = ", ".join(f"{seed['dev_score']:.3f}" for seed in finetune(tuning, directory / f"ner-{index}")["seeds"])
    epochs = summary["languages"][language]["epochs"]
    return f"| {language} | {size} | {epochs:.0f} | {changes} | {losses[-1]:.3f} | {min(losses):.3f} | {scores} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--workers", type=int, default=4)
    options = parser.parse_args()
    os.environ["LUGHA_DATA"] = str(options.data)
    print("| Language | Size | Epochs | Settings | Final loss | Lowest loss | NER dev F1 |\n" + "|---" * 7 + "|")
    with create_worker_pool(options.workers, 1) as pool:
        prepared = {name: pool.submit(prepare_language, name, options) for name in {trial[0] for trial in TRIALS}}
        futures = []
        for index, (language, *_) in enumerate(TRIALS):
            prepared[language].result()
            futures.append(pool.submit(run_trial, index, options))
        for future in as_completed(futures):
            print(future.exception() or future.result(), flush=True)


if __name__ == "__main__":
    main()
