import json
import re
from pathlib import Path

import datasets
import polars as pl
import pytest
from helpers import SAMPLE, TASKS, TEXT, write_file

from cleaning import CleanSettings, clean, validate_clean_settings
from lugha_core.datasets.loading import load_task_dataset
from lugha_core.errors import UserError

ARTICLES = (SAMPLE / "text/habari.txt").read_text().split("\n\n")


def read_documents(directory, split="*"):
    return pl.read_parquet(f"{directory}/{split}-*.parquet")["text"].to_list()


def strip_to_alphanumeric(text):
    return "".join(character for character in text.lower() if character.isalnum())


def test_clean_excludes_every_sentence_of_a_single_file_task(tmp_path):
    sentences = [example.text for example in load_task_dataset(TASKS[0]).test]
    clean(
        CleanSettings([TEXT, write_file(tmp_path / "a.txt", "\n".join(sentences))], exclude=[f"{TASKS[0]}/test.txt"]),
        tmp_path / "output",
    )
    assert not [
        text
        for text in sentences
        if strip_to_alphanumeric(text) in strip_to_alphanumeric("".join(read_documents(tmp_path / "output")))
    ]


def test_clean_blocks_hosts_with_subdomains_and_reports_top_hosts(tmp_path):
    urls = ["https://www.spam.example/a", "news.spam.example/b?c", "http://notspam.example:80/", None]
    rows = [json.dumps({"text": text, "url": urls[index % 4]}) for index, text in enumerate(ARTICLES)]
    blocked = write_file(tmp_path / "hosts", "# casinos\n0.0.0.0 SPAM.example\n")
    summary = clean(
        CleanSettings([write_file(tmp_path / "a.jsonl", "\n".join(rows))], block_lists=[blocked]), tmp_path / "output"
    )
    kept = {host["host"]: host["bytes_out"] > 0 for host in summary["top_hosts"]}
    assert kept == {"spam.example": False, "news.spam.example": False, "notspam.example": True}
    assert summary["removed"]["blocked_host"] > 0.4 * summary["bytes_in"]


def test_corpus_loads_in_datasets_with_disjoint_splits(corpus, tmp_path):
    splits = datasets.load_dataset(corpus, cache_dir=str(tmp_path))
    train, validation = (
        {line for text in splits[name]["text"] for line in text.split("\n")} for name in ("train", "validation")
    )
    assert validation and len(train) > 10 * len(validation)
    assert not train & validation


def test_clean_removes_held_out_sentences_from_sample(corpus):
    task = load_task_dataset(TASKS[0])
    raw, kept = (
        strip_to_alphanumeric((SAMPLE / "text/habari.txt").read_text()),
        strip_to_alphanumeric("".join(read_documents(corpus))),
    )
    assert [
        sum(strip_to_alphanumeric(example.text) in text for example in task.dev + task.test) for text in (raw, kept)
    ] == [10, 0]


@pytest.mark.parametrize("text", ["ሰላም ለዓለም", "\n".join(ARTICLES)[::-1].replace("a", "e")], ids=["short", "long"])
def test_clean_rejects_trusted_text_in_another_language(text, tmp_path):
    trusted = write_file(tmp_path / "a.txt", text)
    with pytest.raises(UserError, match=r"unlike the trusted text, such as '|nothing in the corpus is like it"):
        clean(CleanSettings([TEXT], trusted=[trusted]), tmp_path / "output")
    assert not list((tmp_path / "output").glob("*.parquet"))


def test_small_task_in_a_script_without_spaces_is_trusted_text(real_data, tmp_path):
    task = str(real_data / "tasks/ud_thai_tud/tha")
    text = "".join(re.findall("# text = (.*\n)", Path(task, "th_tud-ud-dev.conllu").read_text()))
    settings = CleanSettings([write_file(tmp_path / "text.txt", text)], trusted_tasks=[f"{task},sample=60"])
    assert clean(settings, tmp_path / "output")["bytes_out"] > 0.8 * len(text.encode())


def test_clean_removes_every_long_isizulu_test_sentence(real_data, tmp_path):
    task = str(real_data / "tasks/masakhaner2/zul")
    summary = clean(CleanSettings([str(real_data / "corpora/zul")], trusted_tasks=[task], exclude=[task]), tmp_path)
    loaded = load_task_dataset(task)
    long = [key for example in loaded.dev + loaded.test if len(key := strip_to_alphanumeric(example.text)) >= 30]
    assert not pl.Series([strip_to_alphanumeric("".join(read_documents(tmp_path)))]).str.contains_any(long).item()
    assert summary["bytes_out"] > 25e6


@pytest.mark.parametrize(
    ("step_name", "message"), [("marcup", "nearest is 'markup'"), ("task_overlap", "cannot be skipped")]
)
def test_validation_rejects_invalid_skip_without_reading_inputs(step_name, message):
    with pytest.raises(UserError, match=message):
        validate_clean_settings(CleanSettings(["missing"], skip=[step_name]))
