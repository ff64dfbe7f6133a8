import base64
import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from helpers import NER, TEXT, TOPICS, run_finetune, write_file
from treebanks import SENTENCES, write_treebank

from finetune import EnsembleSettings, ExportSettings, ensemble, export
from finetune.commands.predict import run_predict
from finetune.data import TrainingData
from finetune.distillation.recurrent_teacher import RecurrentTeacher
from finetune.inference.loading import load_task_model
from lugha.report import ReportSettings, report
from lugha.runner import run
from lugha.study import Study
from lugha.workflow.graph import build_job_graph
from lugha_core.datasets.loading import load_task_dataset
from lugha_core.evaluation.metrics import evaluate_log_probs
from lugha_core.models.hardware import select_device
from lugha_core.tasks.example import Example
from lugha_core.tasks.parsing.outputs import get_output_layout


@pytest.fixture(scope="module")
def treebank(tmp_path_factory):
    return write_treebank(tmp_path_factory.mktemp("treebank"))


@pytest.fixture(scope="module")
def parser(encoder, treebank, tmp_path_factory):
    directory = tmp_path_factory.mktemp("parser")
    return directory, run_finetune(encoder, treebank, directory, epochs=8, input_mask_rate=0.0)


def test_parser_learns_every_column(parser):
    scores = {name: value["mean"] for name, value in parser[1]["test"].items()}
    assert scores.keys() == {"las", "uas", "upos_accuracy", "feats_accuracy", "lemma_accuracy"}
    assert min(scores.values()) > 0.95


def test_predict_writes_conllu_from_gold_words(parser, tmp_path):
    blanked = re.sub(r"(?m)^(\d+\t[^\t]+)(\t[^\t]+){7}", r"\1" + "\t_" * 7, SENTENCES[1])
    run_predict(str(parser[0]), write_file(tmp_path / "in.conllu", blanked), output_file=tmp_path / "out.conllu")
    assert (tmp_path / "out.conllu").read_text() == re.sub(r"5\.1\t.*\n", "", SENTENCES[1])


def test_predict_detects_other_tasks_in_text_files(parser, tmp_path):
    sentences = {"".join(SENTENCES[:5]): 5, "Juma B-PER\nanasoma O\nkitabu O\n\n" * 4: 4}
    for index, (text, count) in enumerate(sentences.items()):
        output_file = tmp_path / f"{index}.conllu"
        run_predict(str(parser[0]), write_file(tmp_path / f"{index}.txt", text), output_file=output_file)
        assert output_file.read_text().count("# text = Juma a") == output_file.read_text().count("# text") == count


def test_predict_keeps_unpredicted_columns_and_adds_required_comments(encoder, tmp_path):
    unfilled = re.sub(r"(?m)^(\d+\t[^\t]+)(\t[^\t]+){4}", r"\1" + "\t_" * 4, "".join(SENTENCES))
    task = write_file(tmp_path / "train.conllu", unfilled) + ",kind=parsing"
    run_finetune(encoder, task, tmp_path / "run", epochs=1, folds=1, unlabelled_words=0)
    sentence = SENTENCES[2].replace("NOUN\t_", "NOUN\tN7").replace("= s2", "= 1")
    input_file = write_file(tmp_path / "in.conllu", sentence.split("\n", 2)[2])
    run_predict(str(tmp_path / "run"), input_file, output_file=tmp_path / "out.conllu")
    expected, actual = (
        [line.split("\t")[:6] for line in text.split("\n")]
        for text in (sentence, (tmp_path / "out.conllu").read_text())
    )
    assert actual == expected


def test_predict_writes_other_fields_as_comments(parser, tmp_path):
    input_file = write_file(tmp_path / "in.jsonl", '{"sent_id": 7, "url": "a\\nb", "text": "Juma anasoma."}\n')
    run_predict(str(parser[0]), input_file, output_file=tmp_path / "out.conllu")
    assert (tmp_path / "out.conllu").read_text().startswith('# input_sent_id = 7\n# url = "a\\nb"\n# sent_id = 1\n')


def test_predict_splits_raw_text_into_sentences_and_multiword_tokens(parser, tmp_path):
    text = "Juma anasoma chakula naye.  Juma anasoma samaki.\n\n" + "sana\t" * 300 + "\n"
    run_predict(str(parser[0]), write_file(tmp_path / "in.txt", text), output_file=tmp_path / "out.conllu")
    expected = re.sub(r"5\.1\t.*\n", "", SENTENCES[1] + SENTENCES[2]).replace("= s", "= ")
    assert (tmp_path / "out.conllu").read_text().startswith(expected)
    examples = load_task_dataset(f"{tmp_path / 'out.conllu'},kind=parsing", for_testing=True).test
    assert [example.target_count for example in examples] == [6, 4, 150, 150]


def test_bundle_parses_as_the_run_does(parser, treebank, tmp_path):
    summary = export(ExportSettings(str(parser[0]), "int8"), tmp_path)
    assert summary["dev_scores"] == pytest.approx(
        dict.fromkeys(("fp32", "int8"), parser[1]["seeds"][0]["dev_score"]), abs=0.02
    )
    examples = load_task_dataset(treebank).test
    examples = [Example.from_words(examples[0].words * 40, ()), *examples, Example.from_words(["Juma"], ())]
    models = [load_task_model(directory) for directory in (parser[0], tmp_path)]
    expected, actual = (np.exp(model.predict_log_probs(examples, model.metadata.labels)) for model in models)
    assert np.abs(expected - actual).max() < 0.1


def test_log_probs_do_not_depend_on_the_batch_and_span_windows(parser, treebank):
    model, (first, *others) = load_task_model(parser[0]), load_task_dataset(treebank).test
    labels, long_sentence = model.metadata.labels, Example.from_words(first.words * 40, ())
    log_probs = model.predict_log_probs([long_sentence, *others, first], labels)
    np.testing.assert_allclose(log_probs[-len(first.words) :], model.predict_log_probs([first], labels), 1e-4, 1e-4)
    np.testing.assert_allclose(log_probs[:240], model.predict_log_probs([long_sentence], labels), 1e-4, 1e-4)
    for columns in get_output_layout(tuple(labels)).groups.values():
        np.testing.assert_allclose(np.exp(log_probs[:, columns]).sum(1), 1, atol=1e-4)


def test_baseline_is_compared_ensembled_and_drawn(parser, treebank, tmp_path):
    baseline = run_finetune("scratch-parser", treebank, tmp_path / "baseline", epochs=1, batch_size=128)
    assert baseline["test"]["las"]["mean"] < 0.9
    runs = [str(parser[0]), str(tmp_path / "baseline")]
    combined = ensemble(EnsembleSettings(runs), tmp_path / "ensemble")
    assert combined["members"][0]["weight"] > 0.9 and combined["test"]["las"]["mean"] > 0.95

    report(ReportSettings(runs), tmp_path / "report")
    html = (tmp_path / "report" / "report.html").read_text()
    svg = ElementTree.fromstring(base64.b64decode(re.findall('base64,([^"]+)" alt="The gold tree', html)[-1]))
    assert len(svg.findall("{*}path")) == 12 and "yeye" in svg.itertext()
    assert re.search(r"\(\w+ of \w+\)", html)


@pytest.mark.parametrize(("order", "folds"), [((0, 1, 2), 1), ((2, 1, 0), 2)])
def test_also_train_gives_each_task_type_a_head_on_one_encoder(order, folds, encoder, treebank, tmp_path):
    first, *others = tasks = [[treebank, NER, TOPICS][index] for index in order]
    summary = run_finetune(encoder, first, tmp_path, also_train=others, epochs=4 // folds**2, folds=folds)
    results = [summary, *summary["other_tasks"]]
    directories = [tmp_path / "model", *(tmp_path / "model" / "heads" / result["kind"] for result in results[1:])]
    for task, result, directory in zip(map(load_task_dataset, tasks), results, directories, strict=True):
        log_probs = load_task_model(directory).predict_log_probs(task.test, task.output_labels)
        scores = evaluate_log_probs(task.task_type, task.output_labels, task.test, log_probs, True)[1]
        assert scores.metrics == {name: value["mean"] for name, value in result["test"].items()}
        if folds == 1 and task.task_type.is_word_level:
            assert scores.metrics[result["metric"]] > 0.25
        assert (directory / "segmenter.json").exists() == task.task_type.is_word_level
    paths = [directory / ("members/0" if folds > 1 else "") for directory in directories]
    weights = [load_task_model(path).network.model.base_model.encoder.layer[0].output.dense.weight for path in paths]
    assert all(weight.equal(weights[0]) for weight in weights)


def test_better_teacher_gets_the_larger_weight(parser, encoder, treebank, tmp_path):
    summary = run_finetune(encoder, treebank, tmp_path, epochs=1, unlabelled_words=600, teachers=[str(parser[0])])
    record = summary["self_training"]
    weights = record["weights"]
    assert record["texts"] > 20 and len(weights) == 3 and weights["itself"] < weights[record["teachers"][0]]


def test_recurrent_teacher_learns_trees(treebank):
    def embed_words(examples):
        return torch.zeros(sum(example.target_count for example in examples), 1, device=select_device())

    data = TrainingData.from_tasks([load_task_dataset(treebank)], "nfc")
    teacher, dev = RecurrentTeacher(data, embed_words), data.tasks[0].dev
    teacher.fit(epochs=4, batch_size=16, seed=0)
    scores = evaluate_log_probs(data.task_type, data.output_labels, dev, teacher.predict_log_probs(dev), True)[1]
    assert scores.metrics["las"] > 0.9


def test_study_adds_the_parser_without_pretraining(treebank, tmp_path):
    pretrain = {"steps": 2, "batch_size": 2, "sequence_length": 32, "precision": "fp32"}
    study = Study(
        {"swa": [TEXT]},
        [treebank],
        trusted={"swa": [TEXT]},
        seeds=1,
        pretrain=pretrain,
        finetune={"epochs": 1, "unlabelled_words": 0},
    )
    jobs = build_job_graph(study, tmp_path, {treebank: "parsing"})
    assert [name.split("/")[1] for name in jobs if name.startswith("finetune")] == ["lugha", "scratch-parser"]
    run(replace(study, baselines=[{"model": "scratch-parser", "epochs": 1}]), tmp_path)
    assert re.findall(r"(?m)^([\w-]+),.*,test,las,", (tmp_path / "results.csv").read_text()) == [
        "lugha",
        "scratch-parser",
    ]
