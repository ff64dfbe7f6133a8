"""`lugha run` from a directory of PDF, HTML and USFM files, with a Label Studio export as the task.

    python benchmarks/mixed_formats.py DATA OUT

The files are generated from Swahili news, the Swahili Bible and the first sentences of MasakhaNER 2's training split.
"""

import json
import sys
from itertools import batched
from pathlib import Path

from lugha.runner import run
from lugha.study import Study
from lugha_core.corpus.dataset import read_text_batches
from lugha_core.corpus.sampling import sample_documents
from lugha_core.datasets.loading import load_task_dataset
from lugha_core.runs.progress import log_to_standard_error
from lugha_core.runs.results import print_results
from lugha_core.tasks.token_classification import extract_spans

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from corpus_formats import WRITERS

SOURCES = {".pdf": "voa_news", ".html": "lacuna_news", ".usfm": "bible"}
BYTES_PER_FORMAT, PARAGRAPHS_PER_FILE, SENTENCE_COUNT = 700_000, 100, 2_000


def write_corpus(source_directory, directory):
    directory.mkdir(parents=True, exist_ok=True)
    for extension, name in SOURCES.items():
        documents = sample_documents(read_text_batches([source_directory / f"{name}.txt.gz"]), BYTES_PER_FORMAT)
        # The PDF writer uses a built-in font, which has no other characters.
        paragraphs = [line for line in documents.str.split("\n").explode() if extension != ".pdf" or line.isascii()]
        for index, batch in enumerate(batched(paragraphs, PARAGRAPHS_PER_FILE)):
            WRITERS[extension](directory / f"{name}-{index}{extension}", list(batch))


def format_item(example):
    results = []
    for start, end, label in extract_spans(example.labels):
        offset, text = sum(len(word) + 1 for word in example.words[:start]), " ".join(example.words[start:end])
        value = {"start": offset, "end": offset + len(text), "text": text, "labels": [label]}
        results.append({"from_name": "label", "to_name": "text", "type": "labels", "value": value})
    return {"data": {"text": " ".join(example.words)}, "annotations": [{"result": results}]}


def main(data_directory, output_directory):
    text_directory, export = output_directory / "text", output_directory / "label-studio.json"
    write_corpus(data_directory / "corpora/swa", text_directory)
    examples = load_task_dataset(str(data_directory / "tasks/masakhaner2/swa")).train[:SENTENCE_COUNT]
    export.write_text(json.dumps([{"id": index} | format_item(item) for index, item in enumerate(examples)]))
    settings = {
        "pretrain": {"model": "bert-tiny", "steps": 400},
        "finetune": {"unlabelled_words": 20_000, "epochs": 10},
    }
    summary = run(Study({"swa": [str(text_directory)]}, [str(export)], seeds=1, **settings), output_directory / "run")
    print_results(summary["results"])
    print(*summary["answers"], sep="\n")


if __name__ == "__main__":
    log_to_standard_error()
    main(*map(Path, sys.argv[1:]))
