import shlex
import shutil
from dataclasses import replace

import pytest
from helpers import NER, TEXT, TOPICS, write_file

from finetune.experiment.diagnosis import diagnose_dataset
from lugha.cli import app
from lugha.reporting.advice import build_advice
from lugha.reporting.data import load_report_data
from lugha.runner import run
from lugha.study import Study
from lugha_core.datasets.loading import load_task_dataset


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory):
    """The last sentence of its training split has a wrong label, and markup."""
    directory = tmp_path_factory.mktemp("my run")
    train = shutil.copytree(NER, directory / "ner") / "train.txt"
    write_file(train, train.read_text().strip() + "\n\nRais O\nalisema B-LOC\n<b> O\n. O\n")
    sections = {"pretrain": {"steps": 2, "model": "bert-tiny"}, "finetune": {"epochs": 1, "unlabelled_words": 0}}
    run(Study({"swa": [TEXT]}, [str(train.parent)], seeds=1, **sections), directory / "out")
    return directory / "out"


def test_report_ends_with_advice_and_locates_a_planted_error(run_directory):
    page = (run_directory / "report.html").read_text().rpartition("<h2>")[2]
    line_number = (run_directory.parent / "ner/train.txt").read_text().count("\n") - 3
    assert page.startswith("What will help most") and "lugha run --config" in page
    assert f"train.txt, line {line_number}</td><td>Rais [alisema] &lt;b&gt; .</td><td>B-LOC</td><td>O</td>" in page


@pytest.mark.parametrize(
    ("example_count", "byte_count", "token_count", "baseline_score", "expected"),
    [
        (200, 3e6, 8e6, 0.7, "labels"),
        (6000, 2e5, 8e6, 0.7, "text"),
        (6000, 3e6, 5e5, 0.7, "minutes"),
        (6000, 3e6, 8e6, 0.92, "teacher"),
    ],
)
def test_advice_names_the_scarce_resource(
    example_count, byte_count, token_count, baseline_score, expected, run_directory
):
    data = load_report_data([run_directory])
    (pretraining,), (diagnosis,), (result, baseline) = *map(data.get_summaries, ("pretrain", "diagnosis")), data.results
    pretraining["tokens"] = token_count
    pretraining["languages"]["swa"] |= {"bytes": byte_count, "epochs": 4 * token_count / byte_count}
    diagnosis["learning_curve"] = [{"examples": 100, "score": 0.6}, {"examples": 400, "score": 0.7}]
    result["examples"]["train"], result["unknown_rate"], baseline["model"] = example_count, 0, "xlm-r"
    result["dev"]["entity_micro_f1"]["mean"], baseline["dev"]["entity_micro_f1"]["mean"] = 0.8, baseline_score
    assert build_advice(data)[result["task"]][0].topic == expected


def test_advised_commands_are_valid(run_directory, monkeypatch):
    monkeypatch.chdir(run_directory.parent)
    data, studies = load_report_data([run_directory]), {}
    (advice,) = build_advice(data).values()
    data.get_summaries("pretrain")[0]["languages"]["swa"]["epochs"] = 99
    advice += next(iter(build_advice(data).values()))
    assert {item.topic for item in advice} == {"labels", "text", "minutes", "ensemble", "teacher"}
    for item in advice:
        _, arguments, _ = app.parse_args(shlex.split(item.command)[1:])
        if item.topic in ("text", "minutes"):
            studies[item.topic] = arguments.kwargs["flags"]
    assert studies["text"].texts == [f"swa={TEXT}", "swa=NEW_TEXT"]
    assert studies["minutes"].build_settings(Study).pretrain["steps"] == "8"


@pytest.mark.parametrize("example_count", [5, 40])
def test_diagnosis_accepts_a_small_split_and_does_not_dispute_a_unique_label(example_count):
    dataset = load_task_dataset(TOPICS)
    train = [replace(dataset.train[0], labels=("unique",)), *dataset.train[1:example_count]]
    diagnosis = diagnose_dataset(replace(dataset, train=train))
    assert bool(diagnosis) == (example_count == 40)
    assert all(dispute["gold"] != "unique" for dispute in diagnosis.get("disputed_labels", []))
