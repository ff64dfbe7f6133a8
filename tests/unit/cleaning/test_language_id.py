import polars as pl
import pytest
from helpers import SAMPLE, TASKS

from cleaning.language_id.identifier import LanguageIdentifier
from lugha_core.corpus.dataset import read_text_batches
from lugha_core.corpus.sampling import sample_documents
from lugha_core.datasets.loading import load_task_dataset

ARTICLES = (SAMPLE / "text/habari.txt").read_text().split("\n\n")
SWAHILI = [example.text for example in load_task_dataset(TASKS[2]).train]
ENGLISH = [
    "The council will meet on Thursday to discuss the new road.",
    "Please accept our cookies before you continue reading this page.",
    "Heavy rain is expected across the northern districts this weekend.",
]


@pytest.mark.parametrize("line_count", [200, 600])
def test_identifier_accepts_small_corpus_with_large_alphabet(line_count, real_data):
    amharic = [example.text for example in load_task_dataset(str(real_data / "tasks/afrisenti/amh")).train[:line_count]]
    identifier = LanguageIdentifier.fit(pl.Series([], dtype=pl.String), pl.Series(amharic))
    assert identifier.predict_mask(amharic).mean() > 0.9


@pytest.mark.parametrize("script", [0x61, 0x430, 0x1200])
@pytest.mark.parametrize("trusted", [True, False])
def test_identifier_fits_any_script_with_or_without_trusted_text(script, trusted):
    def transliterate(texts):
        table = {code: code - 0x61 + script for code in range(0x61, 0x7B)}
        return [text if script == 0x61 else text.lower().translate(table) for text in texts]

    corpus = pl.Series(transliterate(ARTICLES))
    identifier = LanguageIdentifier.fit(corpus if trusted else corpus.clear(), corpus.clear() if trusted else corpus)
    assert identifier.predict_mask(transliterate(SWAHILI)).mean() > 0.95
    assert not identifier.predict_mask([*transliterate(ENGLISH), "ภาษาไทยไม่มีช่องว่าง"]).any()


def test_identifier_accepts_names_and_loanwords():
    identifier = LanguageIdentifier.fit(pl.Series(ARTICLES), pl.Series([], dtype=pl.String))
    lines = [
        "Wachezaji wa Sheffield Wednesday na Queens Park Rangers walifika mjini jana asubuhi.",
        "Walimu wamesema kwamba mpango wa distance learning umewasaidia wanafunzi wengi kijijini.",
        "WAKULIMA WAMEPATA MAVUNO MAZURI MWAKA HUU",
    ]
    assert identifier.predict_mask(lines).all()


def test_negative_language_rejects_closely_related_language(real_data):
    def fit_identifier(name):
        return LanguageIdentifier.fit(
            sample_documents(read_text_batches([real_data / "corpora" / name]), 10**6), pl.Series([""]).clear()
        )

    def compute_kept_fraction(name):
        return zulu.predict_mask(
            next(read_text_batches([real_data / "corpora" / name])).str.split("\n").explode().to_list()
        ).mean()

    zulu = fit_identifier("zul/isolezwe.txt.gz")
    assert compute_kept_fraction("xho/mafand.txt.gz") > 0.5
    for name in ("xho/afrihg.txt.gz", "zul/afrihg.txt.gz"):  # The second is isiZulu, and must be ignored.
        zulu.add_negative_language(fit_identifier(name).sentences)
    assert compute_kept_fraction("xho/mafand.txt.gz") < 0.1
    assert compute_kept_fraction("zul/tico19.txt.gz") > 0.9


def test_long_line_is_classified_by_its_main_language():
    identifier = LanguageIdentifier.fit(pl.Series(SWAHILI), pl.Series(ARTICLES))
    swahili, english = " ".join(SWAHILI[:12]), " ".join(ENGLISH * 4)
    lines = [swahili, f"{ENGLISH[0]} {swahili}", english, f"{SWAHILI[0]} {english} {SWAHILI[1]}"]
    assert identifier.predict_mask(lines).tolist() == [True, True, False, False]
