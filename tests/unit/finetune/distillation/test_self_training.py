import itertools
import shutil
from functools import partial

import numpy as np
import pytest
from helpers import NER, POS, SAMPLE, TEXT, TOPICS, load_saved_predictions, predict_test_split, run_finetune, write_file

from finetune.baselines.crf import CrfEstimator
from finetune.encoder import pseudo_labeler
from finetune.training.trainer import FinetuneTrainer
from lugha_core.datasets.loading import load_task_dataset
from lugha_core.errors import UserError
from lugha_core.io.atomic import read_json, write_json
from lugha_core.runs.results import format_warnings
from lugha_core.tasks.example import Example, collect_texts
from lugha_core.text.sentence_index import SentenceHashIndex
from pretrain import pretrain


@pytest.mark.parametrize(("task", "auxiliary_teacher"), [(NER, "bilstm-crf and crf"), (TOPICS, "tfidf-svm")])
def test_self_training_uses_the_pretraining_corpus_and_is_reported(task, auxiliary_teacher, encoder, tmp_path):
    summary = run_finetune(encoder, task, tmp_path, epochs=3, unlabelled_words=None, vote_start=False)
    record, seed = summary["self_training"], summary["seeds"][0]
    assert record["partner"] == auxiliary_teacher and record["texts"] > 100
    assert seed["dev_score"] >= record["dev_score_before"] and record["is_kept"] == (seed["epoch"] > 3)
    if task == NER:  # Without the vote start, this tiny classifier is near chance, so its gain depends on the seed.
        assert seed["dev_score"] > record["dev_score_before"] + 0.1
        assert "pseudo-labeled" in " ".join(format_warnings([summary]))
    assert predict_test_split(tmp_path, task) == load_saved_predictions(tmp_path)


def test_concurrent_teacher_labels_as_the_serial_one_does(tiny_xlm_roberta, tmp_path, monkeypatch):
    teachers, mix_teachers = [], pseudo_labeler.generate_pseudo_labels
    monkeypatch.setattr(
        pseudo_labeler,
        "generate_pseudo_labels",
        lambda items, data: teachers.append(items[-1]) or mix_teachers(items, data),
    )
    run = partial(run_finetune, tiny_xlm_roberta, POS, epochs=1, unlabelled=[TEXT], unlabelled_words=500, workers=1)
    monkeypatch.setenv("LUGHA_CONCURRENT_TEACHER", "0")
    run(tmp_path / "serial")
    monkeypatch.setenv("LUGHA_CONCURRENT_TEACHER", "1")
    monkeypatch.setattr(CrfEstimator, "fit", None)  # Only in this process.
    run(tmp_path / "concurrent", seeds=2)
    assert [teacher.name for teacher in teachers] == ["crf"] * 3 and teachers[1] is teachers[2]
    np.testing.assert_array_equal(teachers[0].unlabeled_log_probs, teachers[1].unlabeled_log_probs)


def test_discarded_student_is_reported(encoder, tmp_path, monkeypatch):
    scores = itertools.count(0, -0.01)
    monkeypatch.setattr(FinetuneTrainer, "compute_dev_score", lambda *_: next(scores))
    summary = run_finetune(encoder, TOPICS, tmp_path, epochs=1, unlabelled_words=500, vote_start=False)
    assert "did not improve seed 0" in " ".join(format_warnings([summary]))


def test_explicit_corpus_works_with_any_encoder_and_enters_the_sentence_index(tiny_xlm_roberta, tmp_path):
    run = partial(run_finetune, tiny_xlm_roberta, POS, epochs=1, unlabelled_words=None)
    assert run(tmp_path / "default")["self_training"] is None
    assert run(tmp_path / "explicit", unlabelled=[TEXT])["self_training"]
    text = collect_texts([Example((SAMPLE / "text/habari.txt").read_text(), ())])
    index = SentenceHashIndex.load(tmp_path / "explicit/model")
    assert index.measure_overlap(text, ignored_texts=collect_texts(load_task_dataset(POS).train)).fraction > 0.5
    with pytest.raises(UserError, match="no adapter"):
        run(tmp_path / "invalid", unlabelled=[TEXT], unlabelled_words=99, adapter="pfeiffer")


def test_pretraining_corpus_is_located_after_a_move_but_not_after_a_change(make_pretrain_settings, tmp_path):
    shutil.copytree(TEXT, tmp_path / "a/text")
    pretrain(make_pretrain_settings(corpora={"swa": [str(tmp_path / "a/text")]}, steps=1), tmp_path / "a/encoder")
    directory = (tmp_path / "a").rename(tmp_path / "b")
    run = partial(run_finetune, directory / "encoder", POS, epochs=1, unlabelled_words=500)
    assert run(tmp_path / "moved")["self_training"]
    write_file(directory / "text/habari.txt", "Habari nyingine kabisa za leo.")
    for word_count in (None, 500):
        with pytest.raises(UserError, match=r"moved or changed.*--unlabelled CORPUS.*unlabelled_words=0"):
            run(tmp_path / "moved", unlabelled_words=word_count, overwrite=True)
    assert (tmp_path / "moved/model/config.json").exists()
    assert run(tmp_path / "without", unlabelled_words=0)["self_training"] is None


def test_run_of_an_earlier_recipe_revision_is_reused_but_not_extended(encoder, tmp_path):
    run = partial(run_finetune, encoder, POS, tmp_path, epochs=1, unlabelled_words=300)
    summary = run()
    write_json(tmp_path / ".identity.json", read_json(tmp_path / ".identity.json") | {"revision": None})
    with pytest.raises(UserError, match=r"\(revision\).*--overwrite"):
        run(seeds=2)
    assert run() == summary
    assert run(name="renamed")["seeds"] == summary["seeds"]
