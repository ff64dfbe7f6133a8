import csv
import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest
from helpers import ROOT, TASKS, TEXT, run_cli, write_file

from lugha.report import ReportSettings, report
from lugha.runner import run
from lugha.study import Study
from lugha_core.errors import UserError

BLOCKING_LAUNCHER = "import sys; sys.modules.update(dict.fromkeys({}, None)); from lugha.cli import main; main()"


def run_cli_without(modules, *arguments):
    return subprocess.run(
        [sys.executable, "-c", BLOCKING_LAUNCHER.format(modules), *map(str, arguments)], capture_output=True, text=True
    )


def read_results(directory):
    with (directory / "results.csv").open() as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--text", "swa=missing.txt", "--task", TASKS[0]], "missing.txt does not exist"),
        (["--text", "swa={}/empty.txt", "--task", TASKS[0]], "no text"),
        (["--text", TEXT, "--task", TASKS[0]], "LANG=PATH"),
        (["--text", f"swa={TEXT}", "--task", TASKS[0], "--task", "{}/task"], "line 2"),
        (["--text", f"swa={TEXT}", "--task", "masakhaner/zul"], "masakhaner2/zul"),
        (["quickstart", "--minuts", "3"], "--minuts"),
        (["quickstart", "--minutes", "0"], "minutes"),
        (["quickstart", "--set", "finetune.epoch=3"], "'epochs'"),
        (["quickstart", "--set", "clean.exclude=[]"], "cannot be set"),
        (["quickstart", "--baseline", "{}/task"], "holds no model"),
        (["quikstart"], "quickstart"),
    ],
)
def test_run_rejects_invalid_arguments_before_any_job(arguments, message, tmp_path):
    write_file(tmp_path / "empty.txt", "\n")
    write_file(tmp_path / "task/train.txt", "Juma B-PER\nanaenda\n")
    result = run_cli_without(
        ["torch"], "run", *(argument.format(tmp_path) for argument in arguments), "--out", tmp_path / "out"
    )
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert message in result.stderr
    assert not (tmp_path / "out").exists()


def test_help_clean_and_tokenizer_do_not_import_torch(tmp_path):
    assert "finetune" in run_cli_without(["torch", "polars"], "--help").stdout
    assert "cleaned" in run_cli_without(["torch"], "clean", TEXT, "--out", tmp_path / "a").stdout
    assert (
        "swa" in run_cli_without(["torch"], "tokenizer", "train", f"swa={tmp_path}/a", "--out", tmp_path / "b").stdout
    )


def test_presets_are_found_in_a_source_tree_that_is_not_installed():
    # `-S` skips the editable installation's import hook.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), *filter(None, sys.path)])}
    command = [sys.executable, "-S", "-c", "from lugha.study import list_presets; print(list_presets()['quickstart'])"]
    assert subprocess.check_output(command, env=environment, text=True).strip() == str(ROOT / "configs/quickstart.yaml")


def test_wheel_runs_quickstart_offline_despite_shadowing_modules(tmp_path):
    source, site, working_directory = tmp_path / "source", tmp_path / "site", tmp_path / "home"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info", "/runs"))
    install = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--quiet",
        "--no-deps",
        "--no-build-isolation",
        "--target",
        site,
        source,
    ]
    subprocess.run(install, check=True)
    for name in ("pretrain", "finetune", "cleaning"):
        write_file(working_directory / f"{name}.py", "raise SystemExit('the wrong module')")
    # A GPU image may lack these two.
    for name in ("datasets", "pydantic"):
        write_file(site / f"{name}.py", "raise ModuleNotFoundError")
    environment = os.environ | {"PYTHONPATH": str(site), "HF_HUB_OFFLINE": "1"}
    command = [sys.executable, site / "bin/lugha", "run", "quickstart", "--minutes", "0.3"]
    result = subprocess.run(command, cwd=working_directory, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert f"Cleaning {site}" in result.stderr

    run_directory = working_directory / "runs/quickstart"
    assert "demonstration" in result.stdout and "demonstration" in (run_directory / "report.html").read_text()
    assert {(row["model"], row["task"], row["language"]) for row in read_results(run_directory)} == {
        (model, f"quickstart/{name}", "swa")
        for name, classical in (("ner", "crf"), ("pos", "crf"), ("topics", "tfidf-svm"))
        for model in ("lugha", classical)
    }
    rerun = subprocess.run(command, cwd=working_directory, env=environment, capture_output=True, text=True)
    assert "already done" in rerun.stderr and rerun.stdout == result.stdout


@pytest.fixture(scope="module")
def finished_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("study")
    task = shutil.copytree(TASKS[2], directory / "=cmd" / "<script>")
    pretraining = {"steps": 2, "batch_size": 2, "precision": "fp32"}
    study = Study({"swa": [TEXT]}, [str(task)], seeds=1, pretrain=pretraining, finetune={"epochs": 1}, classical=False)
    run(study, directory / "out")
    return study, directory / "out"


def test_run_escapes_task_names_in_html_and_csv(finished_run):
    page = (finished_run[1] / "report.html").read_text()
    assert "&lt;script&gt;" in page and "<script" not in page
    assert {row["task"] for row in read_results(finished_run[1])} == {"'=cmd/<script>"}


def test_run_reuses_pretraining_when_finetune_settings_change(finished_run, tmp_path):
    study, run_directory = finished_run[0], shutil.copytree(finished_run[1], tmp_path / "out")
    pretrained = (run_directory / "pretrain/summary.json").read_bytes()
    run(replace(study, seeds=2), run_directory)
    assert {row["seed"] for row in read_results(run_directory)} == {"0", "1"}
    changed = replace(study, finetune={"epochs": 2})
    with pytest.raises(UserError, match="--overwrite"):
        run(changed, run_directory)
    run(changed, run_directory, overwrite=True)
    assert "epochs: 2" in next(run_directory.glob("finetune/*/*/config.yaml")).read_text()
    assert (run_directory / "pretrain/summary.json").read_bytes() == pretrained


def test_report_disambiguates_two_runs_of_one_model(finished_run, tmp_path):
    copy = shutil.copytree(finished_run[1], tmp_path / "twin")
    report(ReportSettings([str(finished_run[1]), str(copy)]), tmp_path / "out")
    assert len({row["model"] for row in read_results(tmp_path / "out")}) == 2
    score = json.loads(next(copy.glob("finetune/*/*/summary.json")).read_text())["test"]["macro_f1"]["mean"]
    assert f"{score:.3f}" in run_cli("report", copy, "--out", tmp_path / "one").stdout
