import unicodedata

import numpy as np
import polars as pl
import pytest
from helpers import SAMPLE, TASKS
from hypothesis import given, settings
from hypothesis import strategies as st

from cleaning import CleanSettings
from cleaning.dedup import SortedHashSet
from cleaning.inputs import CleaningInputs
from cleaning.pipeline import Pipeline
from lugha_core.corpus.documents import batch_documents
from lugha_core.datasets.loading import load_task_dataset
from lugha_core.tasks.example import Example

TEST_SENTENCE = "Mwalimu Neema na Juma walifika Dodoma jana , Machi 3 ."
ARTICLES = (SAMPLE / "text/habari.txt").read_text().split("\n\n")
SWAHILI = [example.text for example in load_task_dataset(TASKS[2]).train]
FRAGMENTS = ["na ", "Juma", ". ", "\n", "\r", "\t", "é", "e\u0301", "<p>", "&amp;", "Ã©", "1234", TEST_SENTENCE]


def build_pipeline(held_out=(), trusted="na", **changes):
    values = {"skip": [] if "recipe" in changes else ["other_language"]} | changes
    texts = [Example(trusted, ())], [], pl.Series(list(held_out), dtype=pl.String)
    return Pipeline(CleaningInputs(CleanSettings([], **values), None, None, *texts, []))


def run_pipeline(documents, held_out=(), batch_size=99, thread_count=1, **changes):
    pipeline = build_pipeline(held_out, **changes)
    batches = [
        next(batch_documents((text, None) for text in documents[start : start + batch_size]))
        for start in range(0, len(documents), batch_size)
    ]
    return [text for kept in pipeline.clean_batches(batches, thread_count) for text in kept], pipeline.stats


def strip_to_alphanumeric(text):
    return "".join(character for character in text.lower() if character.isalnum())


@pytest.mark.parametrize(
    "copy",
    [
        "Mwalimu Neema na Juma walifika Dodoma jana, Machi 3. ",
        "Alisema: “MWALIMU NEEMA NA JUMA walifika Dodoma jana – Machi 3!” ",
        "Mwalimu Neema na Juma wali-fika. Dodoma jana Machi 3. ",
        "Mwalimu Neema na Juma\nwalifika Dodoma jana, Machi 3. ",
        "Mwalimu <b>Neema</b>&nbsp;na Juma walifika Dodoma jana, Machi 3. ",
    ],
)
def test_decontamination_removes_only_the_matching_sentence(copy):
    kept, _ = run_pipeline([f"Habari ya kwanza.{copy}Habari ya mwisho."], [TEST_SENTENCE])
    assert strip_to_alphanumeric(kept[0]) == "habariyakwanzahabariyamwisho"


@pytest.mark.parametrize(
    "text", ["Mbeya &amp; Iringa wamepata mavuno", "Ngâ€™ombe wake wamepotea jana", "Asante. Karibu sana."]
)
def test_decontamination_matches_after_formatting_and_sentence_splitting(text):
    assert run_pipeline([f"Kwanza.\n{text}\nMwisho."], [text])[0] == ["Kwanza.\nMwisho."]


def test_decontamination_matches_short_text_only_as_a_whole_sentence():
    assert run_pipeline(["Na wewe. Mimi na wewe tu."], ["Na wewe ?"])[0] == ["Mimi na wewe tu."]


def test_paper_recipe_only_filters_by_whole_stop_words():
    matching = ["Mimi  NA <b>wewe", "Mimi  NA <b>wewe", "यह है", unicodedata.normalize("NFD", "ọkọ̀ mi")]
    kept, _ = run_pipeline(["\n".join(["banana nanasi", *matching, "हैं", "ọkọ mi"])], trusted="na है ọkọ̀", recipe="paper")
    assert kept == ["\n".join(matching)]


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        ('<p class="a">Ng&#39;ombe <a href="/x">wetu</a></p><script>var x;</script><p>Maji</p>', "Ng'ombe wetu\nMaji"),
        ("P&EACUTE;REZ &amp;amp; Jos&amp;eacute; &amp; wageni", "PÉREZ & José & wageni"),
        ("Makumbusho ya tai\xad\nfa na histo-\nria", "Makumbusho ya taifa na historia"),
        ("<table><th>Jina</th><th>Umri</th><input disabled>", "Jina\nUmri"),
        ("Alisema <<Habari>> kuhusu 2**3**4 leo\x9d", "Alisema <<Habari>> kuhusu 2**3**4 leo"),
        ("## **Habari** za [leo](https://example.org) [[Mji|mjini]]", "Habari za leo mjini"),
        ("Ng’ombe wa José".encode().decode("cp1252"), "Ng’ombe wa José"),
        ("\ufeff Maji\t\xa0 safi \r\n sa\xadna", "Maji safi\nsana"),
        (unicodedata.normalize("NFD", "Ọ̀rọ̀ àti ọkọ̀"), unicodedata.normalize("NFC", "Ọ̀rọ̀ àti ọkọ̀")),
        *(
            (text, text)
            for text in ["Ikiwa a < b na c > d, AT&T <i lami", "ශ්\u200dරී ලංකාව", "यह हिन्दी है।", "ภาษาไทยไม่มีช่องว่าง"]
        ),
        *((f"Maji\n{noise}", "Maji") for noise in ["12/03/2021 | 14:55", "Haba\ufffdri za leo", "nunua sasa " * 9]),
    ],
)
def test_formatters_and_quality_filter_preserve_prose(raw, expected):
    assert run_pipeline([raw])[0] == [expected]


def test_deduplication_ignores_case_but_not_tone_marks_or_digits():
    sentence = "Wakulima wa kijiji walipata ọkọ̀ mwaka 1999."
    others = [sentence.replace("ọkọ̀", "ọkọ"), sentence.replace("1999", "2020")]
    kept, stats = run_pipeline(
        [sentence, sentence.upper(), f"Ya kale. {sentence}", f"Mpya\n{sentence}", *others], batch_size=2
    )
    assert [text.strip() for text in kept] == [sentence, "Ya kale.", "Mpya", *others]
    assert all(stats.removed[f"duplicate_{unit}"] for unit in ("document", "line", "sentence"))


def test_near_deduplication_drops_edited_copy_and_ignores_boilerplate():
    article = " ".join(SWAHILI[:40])
    edited = " ".join(f"Kumbe {sentence}" for sentence in SWAHILI[:40])
    kept, stats = run_pipeline([article, edited, f"{article}\n{SWAHILI[50]}"])
    assert kept == [article, SWAHILI[50]]
    assert stats.removed["near_duplicate_document"] == len(edited.encode())


@settings(derandomize=True, deadline=None)
@given(st.lists(st.lists(st.integers(0, 40))))
def test_sorted_hash_set_matches_builtin_set(batches):
    seen, reference = SortedHashSet(), set()
    for batch in batches:
        expected = [value in reference or value in batch[:index] for index, value in enumerate(batch)]
        assert seen.add(np.array(batch, np.uint64), np.arange(len(batch))).tolist() == expected
        reference |= set(batch)


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.lists(st.sampled_from(FRAGMENTS), min_size=1).map("".join), min_size=1),
    st.sampled_from([{}, {"recipe": "paper"}]),
)
def test_stats_count_every_byte_once(documents, recipe):
    kept, stats = run_pipeline(documents, [TEST_SENTENCE], batch_size=3, **recipe)
    assert stats.bytes_in == len("".join(documents).replace("\n", "").encode())
    assert stats.bytes_out == len("".join(kept).replace("\n", "").encode())
    assert stats.bytes_in == stats.bytes_out + stats.removed.total()
    assert strip_to_alphanumeric(TEST_SENTENCE) not in strip_to_alphanumeric("".join(kept))


def test_pipeline_output_is_independent_of_thread_count():
    assert run_pipeline(ARTICLES, batch_size=4, thread_count=1) == run_pipeline(ARTICLES, batch_size=4, thread_count=5)


@pytest.mark.parametrize(
    "copy",
    [
        "Mwalimu Neema na Juma walifika Dodoma jana, Machi\n3.",
        "Mwalimu Neema na Juma\n12345\nwalifika Dodoma jana, Machi 3.",
    ],
)
def test_decontamination_matches_before_and_after_line_filters(copy):
    assert run_pipeline([f"Kwanza.\n{copy}\nMwisho."], [TEST_SENTENCE])[0] == ["Kwanza.\nMwisho."]
