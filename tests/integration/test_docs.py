"""The manual's `bash` and `python` examples run on the sample, its links resolve, and it lists every setting."""

import dataclasses
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from helpers import LUGHA, NER, ROOT, TEXT

from cleaning import CleanSettings
from finetune import AugmentSettings, EnsembleSettings, FinetuneSettings
from lugha.study import Slurm, Study
from pretrain import PretrainSettings
from tokenizer_training import CompareSettings, TokenizerSettings

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    shutil.copytree(TEXT, tmp_path / "my-text")
    shutil.copytree(NER, tmp_path / "my-ner")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(LUGHA).parent}{os.pathsep}{os.environ['PATH']}")


def extract_examples(page, language):
    code = "".join(re.findall(rf"(?s)```{language}\n(.*?)```", (ROOT / "docs" / page).read_text()))
    return re.sub(r"(seeds |epochs=)\d+", r"\g<1>1", re.sub(r"(minutes[ =])\d+", r"\g<1>0.05", code))


def test_new_language_guide_runs(working_directory):
    script = extract_examples("new-language.md", "bash")
    result = subprocess.run(["bash", "-e", "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout.splitlines()[-1])["words"][0]["text"] == "Amina"


def test_python_page_runs(working_directory, capsys):
    exec(extract_examples("python.md", "python"), {})
    assert "'entities'" in capsys.readouterr().out


def test_notebook_runs(working_directory, capsys, monkeypatch):
    monkeypatch.setattr("lugha_core.runs.progress.log_to_standard_error", lambda: None)  # Other tests read the log.
    cells = json.loads((ROOT / "docs" / "free-gpu.ipynb").read_text())["cells"]
    _install_cell, input_cell, *other_cells = ("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    offline_inputs = "TEXTS, TASKS, MINUTES, SEEDS = {'swa': ['my-text']}, ['my-ner'], 0.05, 1"
    exec("\n".join([input_cell, offline_inputs, *other_cells]), {})
    assert "'entities'" in capsys.readouterr().out


def test_notebook_install_cell_excludes_preinstalled_libraries_and_extras(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cells = json.loads((ROOT / "docs" / "free-gpu.ipynb").read_text())["cells"]
    source_lines = next(cell["source"] for cell in cells if cell["cell_type"] == "code")
    exec("".join(line for line in source_lines if not line.startswith("%pip")), {})
    package_names = set(re.findall(r"(?m)^[\w-]+", (tmp_path / "lugha-requirements.txt").read_text()))
    assert {"transformers", "polars"} <= package_names
    assert package_names.isdisjoint({"torch", "numpy", "matplotlib", "pytest", "peft"})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    for file, fragment in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        text = (page.parent / file if file else page).read_text()
        anchors = [
            re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in re.findall(r"(?m)^#+ (.*)", text.lower())
        ]
        assert not fragment or fragment in anchors


@pytest.mark.parametrize(
    ("settings_class", "page_names"),
    [
        (CleanSettings, ["cleaning"]),
        (TokenizerSettings, ["vocabularies"]),
        (CompareSettings, ["vocabularies"]),
        (PretrainSettings, ["pretraining"]),
        (AugmentSettings, ["augmenting"]),
        (FinetuneSettings, ["finetuning", "baselines", "augmenting", "teachers"]),
        (EnsembleSettings, ["finetuning"]),
        (Study, ["running", "studies", "teachers"]),
        (Slurm, ["studies"]),
    ],
)
def test_every_setting_appears_as_code_in_its_pages(settings_class, page_names):
    """A setting counts as a key, a flag or an uppercase placeholder, in a code span or block."""
    text = "".join((ROOT / "docs" / f"{name}.md").read_text() for name in page_names)
    code = " ".join(match[2] for match in re.finditer(r"(?s)(```|`)(.+?)\1", text))
    identifiers = {word.strip("-").replace("-", "_").lower() for word in re.findall(r"[\w-]+", code)}
    assert {field.name for field in dataclasses.fields(settings_class)} - identifiers == set()
