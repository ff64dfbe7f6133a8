"""`--teacher`: distillation, its cache, its leak rules and its report."""

import csv
import shutil
from functools import partial
from pathlib import Path

import pytest
from helpers import (
    NER,
    POS,
    TEXT,
    TOPICS,
    cpu_only,
    load_saved_predictions,
    predict_test_split,
    run_finetune,
    write_file,
)
from transformers import AutoConfig, AutoModel

from finetune import Experiment, FinetuneSettings, build_teacher_settings, finetune
from finetune.distillation.labeling import TeacherLabeler
from finetune.distillation.quantization import can_quantize
from finetune.inference.loading import load_task_model
from lugha.report import ReportSettings, report
from lugha.runner import dry_run, run
from lugha.study import Study
from lugha_core.datasets.loading import load_held_out_examples
from lugha_core.errors import UserError
from lugha_core.runs.results import flatten_results

run_student = partial(run_finetune, epochs=1, unlabelled_words=1000)


@pytest.fixture(scope="module")
def crf_run(tmp_path_factory):
    run_finetune("crf", NER, directory := tmp_path_factory.mktemp("crf"))
    return str(directory)


def test_student_learns_from_a_finished_run_and_a_new_teacher(
    encoder, tiny_xlm_roberta, crf_run, tmp_path, caplog, monkeypatch
):
    caplog.set_level("INFO", "lugha")
    teacher = str(shutil.copytree(crf_run, tmp_path / "crf"))
    options = {"teachers": [teacher, tiny_xlm_roberta], "teacher_words": 300, "teacher_settings": {"epochs": 1}}
    summary = run_student(encoder, NER, tmp_path / "student", **options)
    record = summary["self_training"]
    assert 0 < record["teacher_texts"] < record["texts"] / 2
    assert record["weights"].keys() == {"crf (teacher)", f"{tiny_xlm_roberta} (teacher)", "itself", "bilstm-crf", "crf"}
    assert caplog.text.index("to fine-tune and up to") < caplog.text.index("Training ")
    assert [result.get("role") for result in flatten_results([summary])] == [None, "teacher", "teacher", "control"]
    assert "teachers" not in summary["references"][-1]["self_training"]
    assert predict_test_split(tmp_path / "student", NER) == load_saved_predictions(tmp_path / "student")

    monkeypatch.setattr(TeacherLabeler, "_predict", lambda *_: pytest.fail("a further seed must read the cache"))
    assert len(run_student(encoder, NER, tmp_path / "student", seeds=2, **options)["seeds"]) == 2
    for directory in (teacher, tmp_path / "student/teachers", tmp_path / "student/without-teacher"):
        shutil.rmtree(directory)
    assert len(report(ReportSettings([str(tmp_path / "student")]), tmp_path / "report")["comparisons"]) == 3


@cpu_only
def test_wide_teacher_freezes_its_lower_half_and_labels_in_int8(tiny_xlm_roberta, tmp_path, caplog, monkeypatch):
    caplog.set_level("INFO", "lugha")
    shape = {"hidden_size": 520, "intermediate_size": 8}
    initial = AutoModel.from_config(AutoConfig.from_pretrained(tiny_xlm_roberta, dtype="float32", **shape))
    initial.save_pretrained(model := shutil.copytree(tiny_xlm_roberta, tmp_path / "wide"))
    student = FinetuneSettings("student", f"{POS},sample=16", teacher_settings={"epochs": 1, "precision": "fp32"})
    finetune(settings := build_teacher_settings(student, str(model)), tmp_path / "teacher")
    layers = zip(
        initial.encoder.layer, AutoModel.from_pretrained(tmp_path / "teacher/model").encoder.layer, strict=True
    )
    assert [before.output.dense.weight.equal(after.output.dense.weight) for before, after in layers] == [True, False]

    data, reference = Experiment.prepare(settings).data, load_task_model(tmp_path / "teacher")
    if not can_quantize(reference.network):
        pytest.skip("this CPU has no int8 kernels")
    expected = reference.predict_log_probs(data.train, data.output_labels)
    for name, int8_score in {"int8": 0.9, "float32": 0.8}.items():
        results = iter([(0.9, 2.0), (int8_score, 1.0)])
        monkeypatch.setattr(TeacherLabeler, "_evaluate_on_dev_sample", lambda *_, results=results: next(results))
        actual = TeacherLabeler("wide", tmp_path / "teacher", data, tmp_path / name).label_examples(data.train)
        assert f"Labeling in {name}" in caplog.text
        assert (1e-5 < abs(actual - expected).max() < 0.1) == (name == "int8")
    monkeypatch.undo()
    assert TeacherLabeler("wide", tmp_path / "teacher", data, tmp_path / "timed").label_examples(data.train).any()


def test_teacher_labels_no_held_out_text(encoder, crf_run, tmp_path, monkeypatch):
    texts = [example.text for example in load_held_out_examples(NER)]
    corpus = write_file(
        tmp_path / "corpus.txt", "\n\n".join([*texts, *Path(TEXT, "habari.txt").read_text().split("\n")[:40]])
    )
    labeled, predict = [], TeacherLabeler._predict
    monkeypatch.setattr(TeacherLabeler, "_predict", lambda self, items: labeled.extend(items) or predict(self, items))
    run_student(encoder, NER, tmp_path / "student", teachers=[crf_run], unlabelled=[corpus])
    assert labeled and {example.text for example in labeled}.isdisjoint(texts)


def test_teacher_that_saw_the_test_split_is_refused(encoder, tiny_xlm_roberta, tmp_path):
    leaky = shutil.copytree(NER, tmp_path / "leaky")
    write_file(leaky / "train.txt", "\n\n".join((leaky / f"{split}.txt").read_text() for split in ("train", "test")))
    run_finetune("crf", str(leaky), tmp_path / "official", official_split=True)
    with pytest.raises(UserError, match=r"official split.*--official-split"):
        run_student(encoder, str(leaky), tmp_path / "out", teachers=[str(tmp_path / "official")])
    run_finetune(tiny_xlm_roberta, str(leaky), tmp_path / "encoder", official_split=True, epochs=1)
    with pytest.raises(UserError, match=r"--teacher .* was trained on .* test sentences"):
        run_student(encoder, NER, tmp_path / "out", teachers=[str(tmp_path / "encoder")], allow_leak=True)
    with pytest.raises(UserError, match="test sentences"):
        run(Study({"swa": [TEXT]}, [NER], teachers=[str(tmp_path / "encoder")]), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_teacher_that_saw_a_zero_shot_test_split_is_refused(encoder, crf_run, tmp_path):
    other = write_file(tmp_path / "other.txt", "\n\n".join(Path(NER, "train.txt").read_text().split("\n\n")[:20]))
    with pytest.raises(UserError, match=r"crf \(teacher\) was trained on .* test examples"):
        run_student(encoder, NER, tmp_path / "out", teachers=[crf_run], also_test=[other])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"teachers": ["tfidf-svm"]}, "--teacher tfidf-svm: .* not for ner"),
        ({"teachers": ["crf", "crf"]}, "same model"),
        ({"teachers": ["crf"], "unlabelled_words": 0}, "needs self-training"),
        ({"teachers": ["crf"], "adapter": "pfeiffer"}, "needs self-training"),
        ({"teachers": ["crf"], "recipe": "paper", "unlabelled_words": None}, "--unlabelled"),
        ({"teachers": ["crf"], "teacher_settings": {"task": POS}}, "cannot be set"),
    ],
)
def test_invalid_teachers_are_rejected_before_any_work(changes, message, encoder, tmp_path):
    with pytest.raises(UserError, match=message):
        run_student(encoder, NER, tmp_path / "out", **changes)
    assert not (tmp_path / "out").exists()


def test_run_reports_the_teacher_the_student_and_the_control(tiny_xlm_roberta, tmp_path):
    sections = {
        "pretrain": {"steps": 2, "model": "bert-tiny"},
        "finetune": {"epochs": 1, "teacher_settings": {"epochs": 1}},
    }
    study = Study({"swa": [TEXT]}, [TOPICS], teachers=[tiny_xlm_roberta], seeds=1, classical=False, **sections)
    assert all(job["seconds"] for job in dry_run(study, tmp_path)["jobs"])
    results = {result["model"]: result for result in run(study, tmp_path)["results"]}
    assert results["lugha"]["vote_start"] and results["lugha"]["self_training"]["teacher_texts"]
    with (tmp_path / "tables/teachers.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["model"] for row in rows] == [f"{tiny_xlm_roberta} (teacher)", "lugha", "lugha (without teacher)"]
    assert results.keys() == {row["model"] for row in rows}
    assert all(row["parameters"] and row["examples per second"] for row in rows)
    with pytest.raises(UserError, match="--teacher crf cannot label"):
        run(Study({"swa": [TEXT]}, [TOPICS], teachers=["crf"]), tmp_path / "other")
