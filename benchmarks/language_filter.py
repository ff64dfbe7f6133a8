"""What the language filter keeps of the parallel NTREX sentences, which it never learns from.

    python benchmarks/language_filter.py DATA [--dev]

Each sentence is classified alone. Trusted text and counter-examples are at most 1 MB of news. `--dev` scores other
sentences, on which the filter's constants are chosen.
"""

import sys
import tempfile
from pathlib import Path

import polars as pl

from cleaning import CleanSettings
from cleaning.filters.language import LanguageFilter
from cleaning.filters.stop_words import StopWordFilter
from cleaning.inputs import CleaningInputs
from lugha_core.corpus.dataset import read_text_batches
from lugha_core.corpus.sampling import sample_documents

NEWS = {"zul": "isolezwe", "xho": "afrihg", "swa": "voa_news", "sna": "afrihg", "nya": "ai4d_news"}
SISTERS = {"zul": "xho", "xho": "zul"}


DEV = {"zul": "tico19", "xho": "mafand", "swa": "tico19", "sna": "mafand", "nya": "mafand", "eng": "mafand"}


def read_sentences(directory, dev):
    lines = pl.concat(read_text_batches([directory / f"{DEV[directory.name] if dev else 'ntrex'}.txt.gz"]))
    return lines.str.split("\n").explode().head(2000).to_frame()


def main(corpora_directory, temporary_directory, dev):
    def list_files(language):
        return [
            file
            for file in sorted((corpora_directory / language).iterdir())
            if not file.name.startswith(("ntrex", DEV[language]))
        ]

    def write_sample(name, paths, byte_count):
        (temporary_directory / name).write_text("\n\n".join(sample_documents(read_text_batches(paths), byte_count)))
        return str(temporary_directory / name)

    def sample_news(language, byte_count):
        return write_sample(
            f"{language}-{byte_count}.txt", [corpora_directory / language / f"{NEWS[language]}.txt.gz"], byte_count
        )

    tests = {language: read_sentences(corpora_directory / language, dev) for language in DEV}
    print("| Configuration | Language | Own kept | English | Worst other | Sister |\n|---|---|---|---|---|---|")
    for language in NEWS:
        sister = SISTERS.get(language)
        others = [name for name in NEWS if name not in (language, sister)]
        # A quarter of this corpus is foreign: 15% English, and 10% the unrelated languages.
        mixed = [
            write_sample("own.txt", list_files(language), 3_000_000),
            write_sample("eng.txt", list_files("eng"), 600_000),
        ]
        mixed += [write_sample(f"{name}.txt", list_files(name), 400_000 // len(others)) for name in others]
        trusted = [sample_news(language, 10**6)]
        negatives = [sample_news(name, 10**6) for name in NEWS if name != language]
        configurations = {
            "paper's rule": (StopWordFilter, CleanSettings(mixed, trusted)),
            "1 MB trusted, and no corpus": (LanguageFilter, CleanSettings(trusted, trusted)),
            "1 MB trusted": (LanguageFilter, CleanSettings(mixed, trusted)),
            "and counter-examples": (LanguageFilter, CleanSettings(mixed, trusted, counter_examples=negatives)),
            "20 KB trusted": (LanguageFilter, CleanSettings(mixed, [sample_news(language, 20_000)])),
            "none trusted": (LanguageFilter, CleanSettings(mixed)),
        }
        for name, (filter_class, settings) in configurations.items():
            text_filter = filter_class(CleaningInputs.from_settings(settings))
            kept = {test: 1 - text_filter.compute_drop_mask(rows).mean() for test, rows in tests.items()}
            fractions = [kept[language], kept["eng"], max(kept[other] for other in others), kept.get(sister)]
            print(
                f"| {name} | {language} |",
                *("|" if fraction is None else f"{fraction:.2%} |" for fraction in fractions),
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(Path(sys.argv[1]) / "corpora", Path(directory), "--dev" in sys.argv)
