"""Megabytes per second on one core: `clean` beside datatrove's FineWeb-2 steps, and the paper's rule beside a loop.

    pip install datatrove spacy orjson regex tokenizers "xxhash<4"
    taskset -c 0 python benchmarks/cleaning_speed.py TEXT TRUSTED [MEGABYTES_FOR_DATATROVE]

Every side reads the same JSON lines and writes its result. datatrove reads only a prefix of the file, because it
is slow, after a first call that loads its word splitter. Its thresholds are FineWeb-2's for isiZulu, and it leaves out
language identification, which lugha includes. With 0 megabytes, datatrove is neither run nor needed.
"""

import json
import re
import sys
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path

from cleaning import CleanSettings, clean
from lugha_core.corpus.dataset import Corpus, read_text_batches

LANGUAGE = "zul_Latn"


def run_datatrove(source, output_path):
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline import dedup, filters
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.writers import JsonlWriter

    def create_reader():
        return JsonlReader(str(source.parent), glob_pattern=source.name)

    repetition = {
        "dup_line_frac": 0.849,
        "top_n_grams": list(enumerate((0.448, 0.618, 0.725), 2)),
        "dup_n_grams": list(enumerate((0.475, 0.437, 0.415, 0.395, 0.366, 0.344), 5)),
    } | dict.fromkeys(("dup_para_frac", "dup_line_char_frac", "dup_para_char_frac"), 0)
    lines = {"short_line_thr": 999, "char_duplicates_ratio": 0.1, "line_punct_thr": 0.5, "new_line_ratio": 0.223}
    words = {"min_avg_word_length": 4, "max_avg_word_length": 12, "max_non_alpha_words_ratio": 0.738}
    stop_words = ["futhi", "se", "i", "kanye", "noma", "afrika", "e", "ukuthi"]
    quality = [
        filters.GopherRepetitionFilter(language=LANGUAGE, **repetition),
        filters.FineWebQualityFilter(language=LANGUAGE, **lines),
        filters.GopherQualityFilter(language=LANGUAGE, stop_words=stop_words, **words),
    ]
    stages = [
        (1, [create_reader(), dedup.MinhashDedupSignature(f"{output_path}/signatures", language=LANGUAGE)]),
        (14, [dedup.MinhashDedupBuckets(f"{output_path}/signatures", f"{output_path}/buckets")]),
        (1, [dedup.MinhashDedupCluster(f"{output_path}/buckets", f"{output_path}/duplicates")]),
        (
            1,
            [
                create_reader(),
                dedup.MinhashDedupFilter(f"{output_path}/duplicates"),
                *quality,
                JsonlWriter(f"{output_path}/kept", compression=None),
            ],
        ),
    ]
    for index, (tasks, pipeline) in enumerate(stages):
        LocalPipelineExecutor(pipeline, tasks=tasks, workers=1, logging_dir=f"{output_path}/logs-{index}").run()


def run_python_loop(source, trusted, output_path):
    word = re.compile(r"\w+")
    sample = next(read_text_batches(Corpus.from_sources([trusted]).files))
    stop_words = {text for text, _ in Counter(word.findall(" ".join(sample).lower())).most_common(50)}
    with source.open() as lines, output_path.open("w") as output:
        for record in lines:
            for line in json.loads(record)["text"].split("\n"):
                if not stop_words.isdisjoint(word.findall(line.lower())):
                    output.write(line + "\n")


def main(text, trusted, datatrove_megabytes, directory):
    documents = [document for batch in read_text_batches(Corpus.from_sources([text]).files) for document in batch]

    def write_input(name, megabytes):
        size = 0
        with (directory / name).open("w") as file:
            for document in documents:
                if size < megabytes * 1e6:
                    file.write(json.dumps({"text": document}, ensure_ascii=False) + "\n")
                    size += len(document.encode())
        return directory / name, size / 1e6

    def print_speed(name, size, function):
        started_at = time.perf_counter()
        function()
        print(f"| {name} | {size:.1f} | {size / (time.perf_counter() - started_at):.2f} |", flush=True)

    (full, size), (prefix, prefix_megabytes) = (
        write_input("full.jsonl", float("inf")),
        write_input("prefix.jsonl", datatrove_megabytes),
    )
    print("| Cleaner | MB | MB/s |\n|---|---|---|")
    if datatrove_megabytes:
        run_datatrove(write_input("first.jsonl", 0.01)[0], directory / "first")
        print_speed("datatrove", prefix_megabytes, lambda: run_datatrove(prefix, directory / "datatrove"))
        settings = CleanSettings([str(prefix)], [trusted])
        print_speed("lugha clean", prefix_megabytes, partial(clean, settings, directory / "prefix"))
    for index in range(3):
        print_speed("lugha clean", size, partial(clean, CleanSettings([str(full)], [trusted]), directory / str(index)))
    print_speed(
        "the paper's rule as a Python loop",
        size,
        lambda: run_python_loop(full, trusted, directory / "loop.txt"),
    )
    paper = CleanSettings([str(full)], [trusted], recipe="paper")
    print_speed("lugha clean --recipe paper", size, lambda: clean(paper, directory / "paper"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(sys.argv[1], sys.argv[2], float(sys.argv[3]) if len(sys.argv) > 3 else 10, Path(directory))
