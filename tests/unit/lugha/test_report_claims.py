import csv
import json
import shutil

import pytest
from helpers import NER, SAMPLE, run_finetune, write_file

from lugha.cli import app
from lugha.report import ReportSettings, report
from lugha.reporting.comparisons import PairwiseTest
from lugha_core.evaluation.significance import count_seed_matches, run_permutation_test
from lugha_core.runs.output_directory import read_summary
from lugha_core.runs.results import print_results
from lugha_core.tasks import TASK_TYPES


@pytest.fixture(scope="module")
def crf_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("ner") / "crf"
    run_finetune("crf", NER, directory)
    return directory


def run_report(crf_directory, directory, **overrides):
    """Run `lugha report` on a copy of the CRF's output with `overrides` in its summary, and return the HTML."""
    copy = shutil.copytree(crf_directory, directory / "crf")
    write_file(copy / "summary.json", json.dumps(read_summary(copy) | overrides))
    app(["report", str(copy), "--out", str(directory / "report")])
    return (directory / "report/report.html").read_text()


def read_table(directory, name):
    return list(csv.DictReader((directory / f"report/tables/{name}.csv").read_text().splitlines()))


def test_two_test_examples_give_no_significant_difference(tmp_path):
    task = shutil.copytree(SAMPLE / "topics", tmp_path / "task")
    write_file(task / "test.tsv", "text\tlabel\nKocha wa timu\tmichezo\nWanafunzi wa shule\telimu\n")
    summaries = [run_finetune(model, str(task), tmp_path / model) for model in ("majority", "tfidf-svm")]
    assert [summary["test"]["macro_f1"]["mean"] for summary in summaries] == [0, 1]
    settings = ReportSettings([str(tmp_path / model) for model in ("majority", "tfidf-svm")])
    (comparison,) = report(settings, tmp_path / "report")["comparisons"]
    assert comparison["verdict"] == "no detectable difference"
    assert comparison["corrected_p"] >= 0.5 and comparison["interval"][0] < 0


@pytest.mark.parametrize(("comparison_count", "expected"), [(1, True), (10, False)])
def test_interval_agrees_with_corrected_verdict(comparison_count, expected):
    task_type, gold = TASK_TYPES["tagging"], [["a"]] * 50
    counts = count_seed_matches(task_type, gold, [gold, [["b"]] * 7 + gold[7:]])
    difference = run_permutation_test(task_type, counts[:1], counts[1:])
    test = PairwiseTest({"seeds": [{}]}, {"seeds": [{}]}, difference, comparison_count * difference.p_value)
    assert (test.verdict == "significantly better") == (test.interval[0] > 0) == expected


@pytest.mark.parametrize(("seed_count", "expected"), [(1, "inconclusive"), (2, "significantly better")])
def test_one_seed_of_a_neural_model_gives_no_significant_verdict(seed_count, expected):
    task_type, gold = TASK_TYPES["tagging"], [["a"]] * 50
    counts = count_seed_matches(task_type, gold, [gold, [["b"]] * 50])
    difference = run_permutation_test(task_type, counts[:1], counts[1:])
    test = PairwiseTest({"seeds": [{"epoch": 3}] * seed_count}, {"seeds": [{}]}, difference, difference.p_value)
    assert test.verdict.startswith(expected)


def test_published_scores_appear_only_under_their_own_metric(crf_directory, tmp_path):
    page = run_report(crf_directory, tmp_path, task="masakhaner2/zul", citation="Adelani et al. 2022")
    rows = {row.pop("model"): row for row in read_table(tmp_path, "overview")}
    assert list(rows["crf"]) == ["masakhaner2/zul (entity_micro_f1)", "masakhaner2/zul (entity_macro_f1)"]
    assert all(rows["crf"].values())
    assert list(rows["XLM-R-base (published: Adelani et al. 2022)"].values()) == ["0.846", ""]
    assert list(rows["XLM-R (published: Visser et al. 2024)"].values()) == ["", "0.850 ± 0.004"]
    figure = next((tmp_path / "report/figures").iterdir()).read_text()
    assert "Adelani" in figure and "Visser" not in figure
    assert "seqeval's default mode" in page


@pytest.mark.parametrize(
    ("overrides", "split", "expected"),
    [
        ({"official_split": False, "dropped_train_examples": 7}, "decontaminated", "without 7 examples that copy"),
        ({"official_split": False, "dropped_train_examples": 1}, "decontaminated", "without 1 example that copies"),
        ({"official_split": True, "test_examples_in_train": 3}, "official", "copies 3 test examples"),
    ],
)
def test_terminal_and_report_name_the_training_split(overrides, split, expected, crf_directory, tmp_path, capsys):
    page, output = run_report(crf_directory, tmp_path, **overrides), capsys.readouterr().out
    assert expected in page and expected in output and f"Training split: {split}." in output
    assert read_table(tmp_path, "tasks")[0]["training split"] == split


def test_terminal_names_the_models_of_each_training_split(crf_directory, capsys):
    summary = read_summary(crf_directory)
    print_results([summary, summary | {"model": "paper", "official_split": True}])
    assert "Training split: decontaminated for crf; official for paper." in capsys.readouterr().out


def test_cross_validated_model_is_described_as_an_ensemble(crf_directory, tmp_path, capsys):
    page = run_report(crf_directory, tmp_path, cv=read_summary(crf_directory)["dev"])
    assert "one model per fold" in page and "one model per fold" in capsys.readouterr().out


@pytest.mark.parametrize("record", [{"unknown_rate": 0.4}, {"splitting": {"unknown_rate": 0.4, "pieces_per_word": 1}}])
def test_unknown_rate_appears_beside_the_score(record, crf_directory, tmp_path, capsys):
    page = run_report(crf_directory, tmp_path, seeds=[read_summary(crf_directory)["seeds"][0] | record])
    assert "(40% unknown tokens)" in page
    assert "40.0% of the training split's tokens are unknown" in capsys.readouterr().out
    assert read_table(tmp_path, "scores")[0]["unknown tokens"] == "40.0%"


def test_derived_test_split_is_named_and_has_no_published_scores(crf_directory, tmp_path):
    page = run_report(crf_directory, tmp_path, task="masakhaner2/zul", citation="Adelani", derived_splits=["test"])
    assert "no test split of its own" in page and "published:" not in page


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [({"dropped_train_examples": 3}, "not comparable"), ({"collapsed_seeds": [0]}, "includes collapsed seeds: [0]")],
)
def test_conclusion_names_what_invalidates_the_comparison(overrides, expected, crf_directory, tmp_path):
    run_finetune("majority", NER, tmp_path / "majority", official_split=True)
    run_report(crf_directory, tmp_path, **overrides)
    settings = ReportSettings([str(tmp_path / model) for model in ("crf", "majority")])
    assert expected in report(settings, tmp_path / "both")["answers"][0]


def test_report_names_a_missing_pretraining_corpus(crf_directory, tmp_path):
    assert "without its pretraining corpus" in run_report(crf_directory, tmp_path, is_corpus_missing=True)
