"""What earlier versions wrote still opens, and corrupt files are named."""

import json
import shutil
import tarfile
from dataclasses import replace
from pathlib import Path

import pytest
import torch
import yaml
from helpers import ROOT, load_saved_predictions, predict_test_split, run_finetune, write_file
from safetensors import safe_open
from safetensors.torch import load_file
from stored.make import STUDY
from stored.make_variants import BASELINE_MODELS, CHECKPOINTS, ENCODER_MODELS, TIMED_STUDY, create_finetune_settings
from transformers import AutoModel, AutoTokenizer

from finetune import EnsembleSettings, Predictor, ensemble, finetune
from lugha.cli import app
from lugha.report import ReportSettings, report
from lugha.runner import run
from lugha_core.corpus.dataset import Corpus, count_bytes, read_text_batches
from lugha_core.errors import UserError
from lugha_core.runs.output_directory import FORMAT_VERSION, read_summary

ENCODER, CRF = "run/finetune/lugha/sample-ner", "run/finetune/crf/sample-ner"
TFIDF = "run/finetune/tfidf-svm/sample-topics"


@pytest.fixture(autouse=True, params=range(1, FORMAT_VERSION + 1))
def stored(request, tmp_path, monkeypatch):
    with tarfile.open(ROOT / "tests" / "stored" / f"format-{request.param}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def test_stored_models_give_their_stored_predictions():
    for directory in (ENCODER, CRF, "ensemble"):
        assert predict_test_split(directory, "sample/ner") == load_saved_predictions(directory)
    for directory in (TFIDF, "run/finetune/lugha/sample-topics"):
        assert predict_test_split(directory, "sample/topics") == load_saved_predictions(directory)
    assert predict_test_split("adapter", "sample/ner", backbone="run") == load_saved_predictions("adapter")


def test_stored_corpus_and_encoders_load():
    documents = read_text_batches(Corpus.from_sources(["run/clean/swa"]).train)
    assert sum(map(count_bytes, documents)) == read_summary(Path("run/clean/swa"))["splits"]["train"]["bytes"]
    for directory in ("run/pretrain", "more-words"):
        assert AutoModel.from_pretrained(directory).config.vocab_size == len(AutoTokenizer.from_pretrained(directory))


@pytest.mark.parametrize("adapters", [[], ["language"]])
def test_finetune_loads_stored_encoder_and_language_adapter(adapters):
    run_finetune("run", "sample/ner", "out", epochs=1, learning_rate=1e-9, language_adapters=adapters)
    # At this learning_rate, fine-tuning leaves the weights that it loaded unchanged.
    source = "language/language_adapter.safetensors" if adapters else "run/pretrain/model.safetensors"
    (saved_path,) = Path("out/model").glob("*.safetensors")
    saved = load_file(saved_path).values()
    used = {key: value for key, value in load_file(source).items() if not key.startswith(("cls.", "bert.pooler."))}
    matrices = {key: value for key, value in used.items() if value.ndim == 2}
    assert matrices
    for key, expected in matrices.items():
        assert any(value.shape == expected.shape and value.allclose(expected, atol=1e-6) for value in saved), key
    assert predict_test_split("out", "sample/ner") == load_saved_predictions("out")


def test_stored_runs_resume_without_repeating_jobs():
    before = {path: path.read_bytes() for path in Path("run").glob("*/**/summary.json")}
    run(replace(STUDY, baselines=["majority"]), "run")
    assert {path: path.read_bytes() for path in before} == before
    assert "majority" in Path("run/results.csv").read_text()
    app(["finetune", "--config", "adapter/config.yaml", "--out", "adapter"])
    app(["pretrain", "--config", "unfinished/config.yaml", "--out", "unfinished"])
    assert read_summary(Path("unfinished"))["resumed_from_step"] == 4


def test_report_reproduces_stored_scores():
    report(ReportSettings(["run"]), "report")
    assert Path("report/results.csv").read_text() == Path("run/results.csv").read_text()


def test_newer_format_is_rejected():
    write_file(Path(CRF, "summary.json"), json.dumps({"format_version": FORMAT_VERSION + 1}))
    with pytest.raises(UserError, match="newer lugha"):
        Predictor(CRF)


USES = {
    "run/clean/swa/train-*.parquet": lambda: Corpus.from_sources(["run/clean/swa"]),
    "run/pretrain/[cmts]*.[jsn]*": lambda: run_finetune("run/pretrain", "sample/ner", "out", epochs=1),
    "language/*.safetensors": lambda: run_finetune(
        "run", "sample/ner", "out", epochs=1, language_adapters=["language"]
    ),
    f"{ENCODER}/model/[clmt]*": lambda: Predictor(ENCODER),
    f"{CRF}/model/[lm]*": lambda: Predictor(CRF),
    f"{TFIDF}/model/[clt]*": lambda: Predictor(TFIDF),
    "adapter/model/[al]*": lambda: Predictor("adapter", "run"),
    f"{ENCODER}/seeds/0/*.npz": lambda: ensemble(EnsembleSettings([ENCODER, CRF]), "out"),
    f"{ENCODER}/predictions/test*": lambda: report(ReportSettings([ENCODER, CRF]), "out"),
}


@pytest.mark.parametrize("pattern", USES)
def test_truncated_file_is_rejected(pattern):
    files = list(Path().glob(pattern))
    assert files
    for file in files:
        content = file.read_bytes()
        for length in (0, content.rfind(b"\n", 0, len(content) // 2) + 1 or len(content) // 2):
            file.write_bytes(content[:length])
            with pytest.raises(UserError):
                USES[pattern]()
        file.write_bytes(content)


def test_corpus_with_missing_shard_is_rejected():
    Path("run/clean/swa/validation-00000.parquet").unlink()
    with pytest.raises(UserError, match="0 of its 1 validation files"):
        Corpus.from_sources(["run/clean/swa"])


def test_model_directory_loads_neither_code_nor_pickle():
    model = Path(ENCODER, "model")
    write_file(model / "own.py", "raise SystemExit('this ran')")
    for name, overrides in {
        "config.json": {
            "auto_map": {"AutoConfig": "own.Config", "AutoModelForTokenClassification": "own.Model"},
            "attn_implementation": "someone/kernel",
        },
        "tokenizer_config.json": {"auto_map": {"AutoTokenizer": ["own.Tokenizer", "own.Tokenizer"]}},
    }.items():
        write_file(model / name, json.dumps(json.loads((model / name).read_text()) | overrides))
    assert predict_test_split(ENCODER, "sample/ner") == load_saved_predictions(ENCODER)

    torch.save(load_file(model / "model.safetensors"), model / "pytorch_model.bin")
    (model / "model.safetensors").unlink()
    with pytest.raises(UserError, match="safetensors"):
        Predictor(ENCODER)


def load_json(path):
    return json.loads(Path(path).read_text())


def load_config(directory):
    return yaml.safe_load(Path(directory, "config.yaml").read_text())


def load_last_checkpoint(directory):
    """Return the checkpoint's record and the norm of each tensor."""
    with safe_open(max(Path(directory).glob("checkpoints/step-*")), "pt") as file:
        norms = {key: file.get_tensor(key).norm().item() for key in file.keys()}  # noqa: SIM118
        return json.loads(file.metadata()["record"]), norms


def approximate_floats(value, **tolerance):
    """`pytest.approx` for nested JSON values."""
    if isinstance(value, dict):
        return {key: approximate_floats(item, **tolerance) for key, item in value.items()}
    if isinstance(value, list):
        return [approximate_floats(item, **tolerance) for item in value]
    return pytest.approx(value, **tolerance) if isinstance(value, float) else value


@pytest.fixture(scope="module", params=range(1, FORMAT_VERSION + 1))
def variants_directory(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("variants")
    with tarfile.open(ROOT / "tests" / "stored" / f"format-{request.param}-variants.tar.xz") as archive:
        archive.extractall(directory, filter="data")
    yield directory
    shutil.rmtree(directory)


class TestVariants:
    """`expected.json` holds what the version that wrote the archive computed from it."""

    @pytest.fixture(autouse=True)
    def stored(self, variants_directory, monkeypatch):
        """Overrides the module's fixture. The tests share one extraction, and each writes to its own directory."""
        monkeypatch.chdir(variants_directory)

    @pytest.mark.parametrize("name", ENCODER_MODELS | BASELINE_MODELS)
    def test_predictor_returns_stored_probabilities(self, name):
        expected = load_json("expected.json")
        results = list(Predictor(f"models/{name}").predict(expected["texts"]))
        assert results == approximate_floats(expected["predictions"][name], abs=3e-4)

    @pytest.mark.parametrize("name", ENCODER_MODELS | BASELINE_MODELS)
    def test_finetune_skips_finished_output(self, name):
        directory = Path("models", name)
        summary = load_json(directory / "summary.json")
        finetune(create_finetune_settings(name), directory)
        assert load_json(directory / "summary.json") == summary

    @pytest.mark.parametrize("name", CHECKPOINTS)
    def test_pretrain_restores_every_tensor_and_record_field(self, name):
        directory, expected = Path("unfinished", name), load_json("expected.json")["checkpoints"][name]
        initial_record, _ = load_last_checkpoint(directory)
        app(["pretrain", "--config", f"{directory}/config.yaml", "--out", str(directory)])
        record, norms = load_last_checkpoint(directory)

        summary = load_json(directory / "summary.json")
        assert summary["resumed_from_step"] == initial_record["step"]
        assert norms == pytest.approx(expected["norms"], rel=0.02, abs=1e-3)
        for key in ("seconds", "train_seconds"):
            assert record[key] > initial_record[key]
        for key in ("pace", "step", "best_step", "scaler"):
            assert record[key] == expected["record"][key]
        for key in ("trainings", "validations"):
            assert record[key][:-1] == initial_record[key]
            # Only the loss is compared: accuracies over so few tokens jump with rounding errors.
            losses = [entry[key][-1][1]["swa"]["loss"] for entry in (record, expected["record"])]
            assert losses[0] == pytest.approx(losses[1], rel=0.02)
        assert (directory / "best").exists() == (name == "timed")

    def test_run_resumes_without_replanning(self):
        plans = {path: path.read_bytes() for path in Path("timed-run/plans").iterdir()}
        choice = load_json("timed-run/plans/lugha.times.json")["choice"]
        initial_record, _ = load_last_checkpoint("timed-run/pretrain")
        run(TIMED_STUDY, "timed-run")

        assert {path: path.read_bytes() for path in Path("timed-run/plans").iterdir()} == plans
        assert load_json("timed-run/pretrain/summary.json")["resumed_from_step"] == initial_record["step"]
        assert load_config("timed-run/pretrain")["minutes"] == choice["pretraining_minutes"]
        assert load_config("timed-run/finetune/lugha/pos")["epochs"] == choice["tunings"][0]["epochs"]

    @pytest.mark.parametrize(
        ("name", "key"), [("vote-start", "vote_start"), ("self-trained", "unlabelled_words"), ("two-view", "two_view")]
    )
    def test_finetune_reads_stored_encoder_metadata(self, name, key, tmp_path):
        """The warm start and `first_added_word_id` must lead to the same settings and summary keys as they did."""
        summary = finetune(create_finetune_settings(name), tmp_path)
        assert load_config(tmp_path)[key]
        tagger_defaults = {"pieces": "each", "input_mask_rate": 0.0, "freeze_embeddings": False}
        changed_defaults = tagger_defaults if name == "self-trained" else {}
        assert load_config(tmp_path).items() >= (load_config(f"models/{name}") | changed_defaults).items()
        expected = load_json(f"models/{name}/summary.json")
        assert summary.keys() >= expected.keys()
        assert bool(summary.get("self_training")) == bool(expected.get("self_training"))
