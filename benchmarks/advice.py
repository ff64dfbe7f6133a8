"""Cuts the labels, the text or the pretraining steps of a tagging run, and prints the first advice of its report.

    python benchmarks/advice.py LANG CORPUS TASK OUT [--cuts CUT...] [--set KEY=VALUE]...

The advice is right if its topic is the cut. `--set` changes the study. Finished runs in OUT are not repeated.
"""

import argparse
from pathlib import Path

from transfer import write_tagging_subset

from lugha.runner import run
from lugha.study import Study
from lugha_core.corpus.dataset import Corpus, read_text_batches
from lugha_core.corpus.sampling import sample_documents
from lugha_core.runs.settings import apply_overrides, parse_settings

# The training sentences (None for all), the bytes of text and the pretraining steps.
CUTS = {"labels": (200, 3_000_000, 1_000), "text": (None, 200_000, 1_000), "minutes": (None, 3_000_000, 200)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("language", "corpus", "task"):
        parser.add_argument(name)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--cuts", nargs="+", choices=CUTS, default=list(CUTS))
    parser.add_argument("--set", action="append", default=[])
    arguments = parser.parse_args()
    for cut in arguments.cuts:
        (example_count, byte_count, step_count), directory = CUTS[cut], arguments.output_directory / cut
        directory.mkdir(parents=True, exist_ok=True)
        documents = sample_documents(read_text_batches(Corpus.from_sources([arguments.corpus]).files), byte_count)
        documents.to_frame("text").write_parquet(text_file := directory / "text.parquet")
        task = (
            write_tagging_subset(arguments.task, example_count, directory / "task") if example_count else arguments.task
        )
        values = {"texts": {arguments.language: [str(text_file)]}, "tasks": [task], "seeds": 1}
        values["pretrain"] = {"model": "bert-tiny", "steps": step_count}
        apply_overrides(values, arguments.set)
        ((first, *_),) = run(parse_settings(Study, values), directory / "run")["advice"].values()
        print(f"| {arguments.task} | {cut} | {first['topic']} | {first['evidence']} |", flush=True)


if __name__ == "__main__":
    main()
