import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import NER, POS, TOPICS, load_saved_predictions, predict_test_split, run_finetune, write_file
from safetensors.torch import load_file
from scipy import sparse
from sklearn.ensemble import RandomForestRegressor

from finetune import Predictor
from finetune.baselines.capsule import squash_vectors
from finetune.baselines.classifiers import FeatureDataset, Forest
from finetune.baselines.recurrent import BidirectionalLstm
from lugha_core.errors import UserError


@pytest.fixture(scope="module")
def keyword_task(tmp_path_factory):
    """Four balanced classes, each determined by one word. Chance is a macro-F1 of about 0.25."""
    animals, directory = ("simba", "tembo", "twiga", "chui"), tmp_path_factory.mktemp("keywords")
    lines = [f"{name} na {name} siku ya {index}\t{name}\n" for index, name in enumerate(animals * 40)]
    for split, rows in {"train": lines[:112], "dev": lines[112:136], "test": lines[136:]}.items():
        write_file(directory / f"{split}.tsv", "text\tlabel\n" + "".join(rows))
    return str(directory)


@pytest.mark.parametrize(
    ("model", "task", "changes", "min_score"),
    [
        ("majority", POS, {}, 0.25),
        ("crf", NER, {}, 0.75),
        ("crf", POS, {}, 0.85),
        ("char-bilstm", POS, {"epochs": 3}, 0.45),
        ("tfidf-svm", TOPICS, {}, 0.5),
        ("tfidf-svm+smote", TOPICS, {"recipe": "paper"}, 0.4),
        ("tfidf-forest+oversampled", TOPICS, {}, 0.4),
        ("tfidf-xgboost", "keyword_task", {}, 0.95),
        ("tfidf-svm", "multilabel_task", {}, 0.95),
        ("tfidf-forest", "multilabel_task", {}, 0.95),
        ("tfidf-xgboost", "multilabel_task", {}, 0.95),
        ("lstm", "multilabel_task", {"epochs": 10, "batch_size": 8}, 0.8),
        ("lstm-attention", "multilabel_task", {"recipe": "paper"}, 0.8),
        ("bilstm", "multilabel_task", {"epochs": 6, "batch_size": 8}, 0.8),
        ("capsule", "keyword_task", {"epochs": 6, "dropout": 0.1, "max_pieces": 16}, 0.95),
    ],
)
def test_baseline_learns_and_predicts_the_same_after_loading(model, task, changes, min_score, request, tmp_path):
    task = request.getfixturevalue(task) if task.endswith("_task") else task
    summary = run_finetune(model, task, tmp_path, **changes)
    assert summary["test"][summary["metric"]]["mean"] > min_score
    assert predict_test_split(tmp_path, task) == load_saved_predictions(tmp_path)
    for file in (tmp_path / "model").iterdir():
        assert file.suffix in (".json", ".jsonl", ".npz", ".safetensors", ".crfsuite", ".md")
        if file.suffix == ".npz":
            assert all(array.dtype != object for array in np.load(file, allow_pickle=False).values())


@pytest.fixture
def classical_runs(tmp_path):
    run_finetune("tfidf-svm", TOPICS, tmp_path / "svm")
    run_finetune("crf", POS, tmp_path / "crf")
    return tmp_path / "svm", tmp_path / "crf"


def test_classical_baselines_predict_without_importing_torch(classical_runs):
    script = """
import sys
from finetune import Predictor
for directory in sys.argv[1:]:
    assert list(Predictor(directory).predict(["Juma anasoma kitabu"]))
print(sorted({"torch", "transformers", "finetune.training.trainer"} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", script, *classical_runs], text=True).strip() == "[]"


def test_loading_rejects_a_pickle_or_a_truncated_file(classical_runs):
    svm, crf = classical_runs
    np.savez(svm / "model/classifier.npz", weights=np.array([{}]))
    write_file(crf / "model/model.crfsuite", (crf / "model/model.crfsuite").read_bytes()[:999])
    for directory in classical_runs:
        for manifest in list(directory.rglob(".manifest.jsonl")):  # Its hashes would reject the file before the loader.
            manifest.unlink()
        with pytest.raises(UserError, match="corrupt"):
            Predictor(directory)


def test_word_vectors_are_loaded_and_stay_frozen(multilabel_task, tmp_path):
    vectors = write_file(tmp_path / "words.vec", "3 3\nsimba 1 0 0\ntembo 0 1 0\ntwiga 0 0 1\n")
    summary = run_finetune("lstm", multilabel_task, tmp_path / "run", word_vectors=vectors, epochs=1)
    assert summary["parameters"] - summary["trainable_parameters"] == (3 + 5) * 3
    assert torch.equal(
        load_file(tmp_path / "run/model/network.safetensors")["word_embeddings.weight"][5:], torch.eye(3)
    )
    assert predict_test_split(tmp_path / "run", multilabel_task) == load_saved_predictions(tmp_path / "run")


def test_forest_arrays_predict_like_scikit_learn():
    rng = np.random.default_rng(0)
    features = sparse.random(80, 12, 0.4, "csr", np.float32, rng)
    targets = np.eye(3, dtype=bool)[rng.integers(3, size=80)]
    forest = Forest.fit(FeatureDataset(features[:60], targets[:60], None, None, False, False, None), seed=0)
    reference = RandomForestRegressor(max_features="sqrt", random_state=0).fit(features[:60], targets[:60])
    actual = np.exp(forest.predict_log_probs(features[60:]))
    np.testing.assert_allclose(actual, reference.predict(features[60:]), atol=1e-5)


def test_bidirectional_lstm_ignores_padding():
    layer, inputs, attention_mask = BidirectionalLstm(3, 4), torch.randn(1, 6, 3), torch.arange(6)[None] < 4
    torch.testing.assert_close(layer(inputs, attention_mask)[:, :4], layer(inputs[:, :4], attention_mask[:, :4]))


def test_squash_vectors_matches_the_worked_example():
    assert squash_vectors(torch.tensor([3.0, 4.0])).tolist() == pytest.approx([0.5769, 0.7692], abs=1e-4)


def test_svm_with_many_labels_is_sparse_and_predicts_the_same_after_loading(tmp_path):
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("abeiklmnostu"), 7)) for _ in range(90)]
    for split, count in {"train": 8, "dev": 1, "test": 1}.items():
        rows = [f"{word} {' '.join(rng.choice(words[60:], 4))}\t{word}\n" for word in words[:60] * count]
        write_file(tmp_path / f"task/{split}.tsv", "text\tlabel\n" + "".join(rows))
    summary = run_finetune("tfidf-svm", str(tmp_path / "task"), tmp_path / "run")
    assert summary["test"]["macro_f1"]["mean"] > 0.95
    assert summary["parameters"] < 0.5 * np.load(tmp_path / "run/model/classifier.npz")["shape"].prod()
    assert predict_test_split(tmp_path / "run", str(tmp_path / "task")) == load_saved_predictions(tmp_path / "run")
