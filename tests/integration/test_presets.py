"""Every preset runs to its report as a trial, with tiny models, and continues without unavailable inputs."""

import random
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import SAMPLE, TEXT, TOPICS, write_file
from transformers import AutoModelForMaskedLM, BertConfig, BertTokenizer

from lugha.cli import app
from lugha.runner import run
from lugha.study import Study, list_presets, read_study
from lugha.study_variants import drop_inputs
from lugha.workflow.graph import build_job_graph
from lugha_core.datasets.catalog import load_catalog
from lugha_core.datasets.loading import load_held_out_examples, load_task_dataset
from lugha_core.errors import UserError
from lugha_core.models.sources import require_hub_weights
from lugha_core.runs.output_directory import read_summary
from lugha_core.runs.settings import parse_settings

# ASCII, Devanagari, Bengali and Kannada.
CHARACTERS = list(map(chr, [*range(0x21, 0x7F), *range(0x900, 0xA00), *range(0xC80, 0xD00)]))


def load_preset(name):
    return parse_settings(Study, read_study(name))


def list_models(study):
    jobs = build_job_graph(study, Path("run"), {}).values()
    return {job.settings.name for job in jobs if job.name.startswith("finetune/")}


@pytest.fixture(scope="module")
def preset_directory(real_data, tiny_xlm_roberta, tmp_path_factory):
    """A working directory in which the presets' model names are tiny models, and `tasks/` has every task."""
    directory = tmp_path_factory.mktemp("presets")
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *CHARACTERS, *(f"##{item}" for item in CHARACTERS)]
    shape = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
    AutoModelForMaskedLM.from_config(BertConfig(vocab_size=len(tokens), **shape)).save_pretrained(directory / "mbert")
    vocabulary = {token: index for index, token in enumerate(tokens)}
    BertTokenizer(vocabulary, do_lower_case=False).save_pretrained(directory / "mbert")
    for name in ("csebuetnlp/banglabert", "google-bert/bert-base-uncased"):
        shutil.copytree(directory / "mbert", directory / name)
    for name in ("xlm-r", "afroxlmr"):
        shutil.copytree(tiny_xlm_roberta, directory / name)

    rows = (SAMPLE / "topics/train.tsv").read_text().split("\n")[1:]
    for name in {task for preset in list_presets() for task in load_preset(preset).all_tasks} & load_catalog().keys():
        path = directory / "tasks" / name
        if (real_data / "tasks" / name).is_dir() and not name.startswith("afrisenti"):
            shutil.copytree(real_data / "tasks" / name, path)
            continue
        header = f"{load_catalog()[name].options.get('text', 'text')}\tlabel"
        for index, split in enumerate(("train", "dev", "test")):
            write_file(path / f"{split}.tsv", "\n".join([header, *random.Random(name).sample(rows[index:-1:3], 12)]))
        write_file(path / "stand_in_word_trans.txt", "wanafunzi\tstudents\n")
    return directory


@pytest.mark.parametrize("name", sorted(list_presets().keys() - {"quickstart"}))
def test_trial_of_preset_reports_every_model(name, preset_directory, monkeypatch):
    monkeypatch.chdir(preset_directory)
    monkeypatch.setenv("LUGHA_DATA", str(preset_directory))
    monkeypatch.setattr("lugha.study_variants._TRIAL_EXAMPLE_COUNT", 16)
    # The stand-in for XLM-R has a Swahili vocabulary.
    monkeypatch.setattr("pretrain.data.preparation._MAX_UNKNOWN_RATE", 1)
    study, arguments = load_preset(name), []
    for language in study.texts:
        task = next((task for task in study.tasks if task.endswith(f"/{language}")), None)
        source = f"task:{task},sample=100" if task else TEXT
        arguments += [f"--text={language}={source}", *([f"--trusted={language}={source}"] if study.trusted else [])]
    app(["run", name, "--trial", *arguments])
    summary = read_summary(Path(f"runs/{name}-trial"))
    expected = list_models(replace(study, classical=False, sizes=study.sizes and ["tiny"]))
    assert {result["model"] for result in summary["results"]} - ({"crf", "tfidf-svm"} - expected) == expected
    page = Path(f"runs/{name}-trial/report.html").read_text()
    assert "This is a trial" in page and "(published:" not in page


def test_task_sample_is_fixed_and_leaves_all_held_out_text_excluded():
    complete, sample = load_task_dataset(TOPICS), load_task_dataset(f"{TOPICS},sample=10")
    assert len(sample.train) == len(sample.test) == 10 and sample.name == f"{complete.name} (sample of 10)"
    assert all(example in complete.test for example in sample.test)
    assert sample.train == load_task_dataset(f"{TOPICS},sample=10").train
    assert load_held_out_examples(f"{TOPICS},sample=10") == complete.dev + complete.test


@pytest.mark.parametrize(
    ("name", "unavailable", "expected"),
    [
        ("rathnayake2022", "mc4:kn", {"sequential stack", "parallel stack"}),
        ("rathnayake2022", "mbert", {"bert then mbert", "bert then mbert then xlm-r"}),
        ("lin2025", "gujarati_headlines/guj", set()),
        (
            "lin2025",
            "afrisenti/hau",
            {f"mbert+{method}" for method in ("evalm", "ecws", "ecws+flota")}
            | {"mbert+ecws-no-sec", "mbert+ecws-no-fec"},
        ),
        ("visser2024", "afroxlmr", {"afroxlmr"}),
    ],
)
def test_dropping_an_input_drops_only_its_dependents(name, unavailable, expected):
    study = load_preset(name)
    reduced = drop_inputs(study, [unavailable])
    assert list_models(study) - list_models(reduced) == expected
    assert unavailable in reduced.note and unavailable not in reduced.all_tasks and reduced.against == study.against


@pytest.fixture
def failing_downloads(monkeypatch, tmp_path):
    def fail_download(*_):
        raise UserError("cannot fetch it")

    monkeypatch.delenv("LUGHA_DATA", raising=False)
    monkeypatch.setenv("LUGHA_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("lugha_core.datasets.catalog.retry_download", fail_download)
    monkeypatch.setattr("lugha_core.models.sources._download_file", fail_download)


def test_unavailable_inputs_are_named_before_any_work_and_can_be_skipped(failing_downloads, tmp_path):
    study = Study(tasks=[TOPICS, "violens/ben"], baselines=["majority", "xlm-r", "mbert+ecws"])
    with pytest.raises(UserError, match=r"violens/ben\. Also unavailable: xlm-r, mbert\. --skip-unavailable"):
        run(study, tmp_path / "run")
    assert not (tmp_path / "run").exists()
    arguments = [*(f"--task={task}" for task in study.tasks), *(f"--baseline={model}" for model in study.baselines)]
    app(["run", *arguments, "--skip-unavailable", "--set=against=xlm-r", f"--out={tmp_path / 'run'}"])
    summary = read_summary(tmp_path / "run")
    assert {result["model"] for result in summary["results"]} == {"majority", "tfidf-svm"}
    assert "violens/ben, xlm-r, mbert" in summary["notes"][0]


def test_hub_model_without_safetensors_is_rejected(tiny_xlm_roberta, tmp_path, monkeypatch):
    model = shutil.copytree(tiny_xlm_roberta, tmp_path / "model")
    monkeypatch.setattr("huggingface_hub.file_exists", lambda *_: False)
    require_hub_weights(str(model))
    (model / "model.safetensors").rename(model / "pytorch_model.bin")
    with pytest.raises(UserError, match=r"model\.safetensors"):
        require_hub_weights(str(model))
