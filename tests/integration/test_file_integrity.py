"""Commands delete only what they wrote, reject a missing or corrupt file by name, and redo its stage."""

import re
import shutil
import tarfile
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import NER, POS, ROOT, TEXT, TOPICS, load_saved_predictions, predict_test_split, run_finetune, write_file
from stored.make import STUDY as STORED_STUDY

from finetune import AugmentSettings, EnsembleSettings, FinetuneSettings, Predictor, augment, ensemble, finetune
from lugha.report import ReportSettings, report
from lugha.runner import dry_run, run
from lugha.study import Study
from lugha_core.corpus.dataset import Corpus
from lugha_core.errors import UserError
from lugha_core.io.manifest import MANIFEST_FILE, list_files, read_manifest
from lugha_core.models.sources import ModelSource

ENCODER_JOB = "finetune/lugha/quickstart-ner"
STUDY = Study(
    {"swa": [TEXT]},
    [NER],
    seeds=1,
    classical=False,
    pretrain={"steps": 2, "batch_size": 2, "sequence_length": 32, "precision": "fp32"},
    finetune={"epochs": 1, "unlabelled_words": 0, "precision": "fp32"},
)
STATE_FILE = re.compile(
    r"(.*/)?(\.lock|\.identity\.json|\.manifest\.jsonl|config\.yaml|summary\.json)|jobs.json|(status|plans)/.*"
)


@pytest.fixture(scope="module")
def finished_study(tmp_path_factory):
    run(STUDY, directory := tmp_path_factory.mktemp("study"))
    return directory


@pytest.fixture
def study_directory(finished_study, tmp_path):
    return shutil.copytree(finished_study, tmp_path / "study")


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """Outputs of a release without manifests."""
    with tarfile.open(ROOT / "tests/stored/format-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def add_user_files(directory):
    """Put files, with names like lugha's, in every subdirectory."""
    names = ("notes.txt", "9-plot.svg", "mine.csv", "test-seed-best.jsonl", "step-1-keep.safetensors")
    parents = [directory, *filter(Path.is_dir, directory.rglob("*"))]
    return [Path(write_file(parent / name, "user data")) for parent in parents for name in names]


def assert_intact(user_files):
    assert [file for file in user_files if not file.exists() or file.read_text() != "user data"] == []


def list_unrecorded_files(directory):
    recorded = {path for manifest in directory.rglob(MANIFEST_FILE) for path in read_manifest(manifest.parent)}
    names = [file.relative_to(directory).as_posix() for file in list_files(directory) if file not in recorded]
    return [name for name in names if not STATE_FILE.fullmatch(name)]


def get_finish_times(directory):
    return {
        file.parent.relative_to(directory).as_posix(): file.stat().st_mtime_ns
        for file in directory.glob("*/**/summary.json")
    }


def flip_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def test_every_output_is_recorded(finished_study, tiny_xlm_roberta, tmp_path):
    sweep = {"epochs": 1, "precision": "fp32"}
    augment(AugmentSettings(tiny_xlm_roberta, POS, method="frequency", words=[2, 4], sweep=sweep), tmp_path / "augment")
    run_finetune(f"{tiny_xlm_roberta}+frequency", POS, tmp_path / "extended", epochs=1)
    run_finetune("majority", TOPICS, tmp_path / "parallel", seeds=2, workers=2, oversampling="random")
    assert list_unrecorded_files(finished_study) == list_unrecorded_files(tmp_path) == []
    assert not list(tmp_path.rglob("trial")) and not list(tmp_path.glob("extended/vocabulary/*/*.safetensors"))


def test_changed_study_keeps_user_files(study_directory):
    user_files = add_user_files(study_directory)
    model_card = study_directory / "pretrain/README.md"
    write_file(model_card, "user data")
    run(replace(STUDY, baselines=["majority"]), study_directory)
    assert_intact([*user_files, model_card])
    run(replace(STUDY, clean={"skip": ["markup"]}, seed=1), study_directory, overwrite=True)
    assert_intact([*user_files, model_card.with_name("README.md.backup-1")])
    assert [path.name for path in (study_directory / ENCODER_JOB).glob("predictions/dev*")] == ["dev-seed-1.jsonl"]


def test_user_files_stay_in_place_when_best_seed_changes(tmp_path, monkeypatch):
    scores = iter(range(9))
    monkeypatch.setattr("finetune.experiment.evaluator.Evaluator.get_dev_score", lambda *_: next(scores))
    settings = {"oversampling": "random", "keep_gb": 1e-9}
    run_finetune("majority", TOPICS, tmp_path, **settings)
    user_files = add_user_files(tmp_path)
    run_finetune("majority", TOPICS, tmp_path, seeds=2, **settings)
    assert_intact(user_files)
    assert (tmp_path / "model/seed.json").read_text().strip() == "1" and not (tmp_path / "seeds/0/model").exists()
    assert predict_test_split(tmp_path, TOPICS) == load_saved_predictions(tmp_path, 1)


def test_report_replaces_only_its_own_files(finished_study, tmp_path):
    report(ReportSettings([str(finished_study)]), tmp_path)
    user_files = add_user_files(tmp_path)
    report(ReportSettings([str(finished_study / "clean/swa")]), tmp_path)
    assert_intact(user_files)
    assert not (tmp_path / "tables/scores.csv").exists()
    assert list(tmp_path.glob("figures/*.svg")) == [tmp_path / "figures/9-plot.svg"]


@pytest.mark.usefixtures("stored")
def test_stored_directories_keep_user_files():
    user_files = add_user_files(Path("run"))
    run(replace(STORED_STUDY, baselines=["majority"]), "run")
    assert not list(Path("run").rglob("*.backup-*"))
    directory = Path("run/finetune/lugha/sample-ner")
    finetune(FinetuneSettings("majority", "sample/ner"), directory, overwrite=True)
    assert_intact(user_files)
    outputs = {file.name for file in (directory / "model").iterdir() if file not in user_files}
    assert outputs == {MANIFEST_FILE, "README.md", "labeller.json", "seed.json", "segmenter.json"}


@pytest.mark.parametrize("damage", [Path.unlink, flip_byte])
def test_damaged_model_is_rejected_by_name_also_in_a_copy(study_directory, tmp_path, damage):
    copy = shutil.copytree(study_directory / ENCODER_JOB / "model", tmp_path / "copy")
    assert predict_test_split(copy, NER) == load_saved_predictions(study_directory / ENCODER_JOB)
    for directory, model in [(copy, copy), (study_directory / ENCODER_JOB, study_directory / ENCODER_JOB / "model")]:
        for file in set(model.glob("[!.]*")) - {model / "README.md"}:  # Users edit the model card.
            content = file.read_bytes()
            damage(file)
            for load in (Predictor, ModelSource.resolve):
                with pytest.raises(UserError, match=re.escape(str(file))):
                    load(str(directory))
            file.write_bytes(content)


READERS = {
    "clean/swa/train-00000.parquet": lambda path: Corpus.from_sources([str(path / "clean/swa")]),
    "tokenizer/tokenizer_config.json": lambda path: ModelSource.resolve(str(path / "tokenizer")),
    "pretrain/model.safetensors": lambda path: ModelSource.resolve(str(path)),
    f"{ENCODER_JOB}/predictions/test-seed-0.jsonl": lambda path: report(ReportSettings([str(path)]), path.parent / "x"),
    f"{ENCODER_JOB}/seeds/0/probabilities.npz": lambda path: ensemble(
        EnsembleSettings([str(path / ENCODER_JOB)] * 2), path.parent / "x"
    ),
}


@pytest.mark.parametrize("name", READERS)
def test_study_redoes_only_the_damaged_job(study_directory, name):
    file, initial_times = study_directory / name, get_finish_times(study_directory)
    content = file.read_bytes()
    flip_byte(file)
    with pytest.raises(UserError, match=re.escape(str(file))):
        READERS[name](study_directory)
    assert not dry_run(STUDY, study_directory)["jobs"][-1]["done"]
    run(STUDY, study_directory)
    (job,) = [job for job, time in get_finish_times(study_directory).items() if initial_times[job] != time]
    assert name.startswith(job) and file.read_bytes() == content


def test_study_stays_finished_without_optional_files(study_directory):
    summary = run(STUDY, study_directory)
    for name in ("checkpoints", "tensorboard"):
        shutil.rmtree(study_directory / "pretrain" / name)
    write_file(study_directory / "pretrain/README.md", "My model card")
    assert run(STUDY, study_directory) == summary
    ModelSource.resolve(str(study_directory))


def test_finished_study_is_checked_without_hashing(finished_study, monkeypatch):
    monkeypatch.delattr("lugha_core.io.manifest._hash_file")
    assert run(STUDY, finished_study)["results"]


@pytest.mark.usefixtures("stored")
def test_stored_model_without_tokenizer_config_is_rejected_and_redone():
    directory = Path("run/finetune/lugha/sample-ner")
    (directory / "model/tokenizer_config.json").unlink()
    for model in (directory, shutil.copytree(directory / "model", "copy")):
        with pytest.raises(UserError, match=r"tokenizer_config\.json is missing"):
            Predictor(model)
    run(STORED_STUDY, "run")
    assert predict_test_split(directory, "sample/ner") == load_saved_predictions(directory)
