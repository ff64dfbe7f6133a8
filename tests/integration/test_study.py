import json
import os
import re
import shutil
from dataclasses import replace

import pytest
from helpers import POS, SAMPLE, TEXT, run_cli, run_finetune, write_file

from lugha.report import ReportSettings, report
from lugha.runner import JobsFailed, dry_run, run
from lugha.study import Mix, Slurm, Study
from lugha.workflow.status import JobStatus, JobStatusStore
from lugha_core.errors import UserError
from lugha_core.runs.output_directory import read_summary
from lugha_core.runs.settings import parse_settings

SHORT_PRETRAINING = {"steps": 2, "batch_size": 2, "sequence_length": 32, "precision": "fp32"}


def get_finish_times(run_directory):
    return {
        str(file.parent.relative_to(run_directory)): file.stat().st_mtime_ns
        for file in run_directory.glob("*/**/summary.json")
    }


def get_states(run_directory):
    return {job: status.state for job, status in JobStatusStore(run_directory).get_statuses().items()}


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    directory = tmp_path_factory.mktemp("grid")
    shifted = (SAMPLE / "text/habari.txt").read_text().translate(str.maketrans("aeiouklmn", "ouyeaqrbd"))
    study = Study(
        {"swa": [TEXT], "aws": [write_file(directory / "other.txt", shifted)]},
        [f"{POS},language=swa"],
        mixes={"S": ["swa"], "A": ["aws"], "SA": ["swa", "aws"]},
        architectures=["bert", "electra"],
        sizes=["tiny"],
        seeds=1,
        pretrain=SHORT_PRETRAINING,
        finetune={"epochs": 1},
    )
    run(study, directory / "out")
    return study, directory / "out"


def test_study_shares_jobs_and_assigns_tasks_by_language(grid):
    jobs = list(get_finish_times(grid[1]))
    assert [sum(job.startswith(stage) for job in jobs) for stage in ("clean", "tokenizer", "pretrain")] == [2, 3, 6]
    models = {result["model"] for result in read_summary(grid[1])["results"]}
    assert models == {"crf", *(f"{mix}/{name}-tiny" for mix in ("S", "SA") for name in ("bert", "electra"))}


def test_study_change_reruns_only_dependent_jobs(grid, tmp_path):
    study, run_directory = grid[0], shutil.copytree(grid[1], tmp_path / "out")
    initial_times = get_finish_times(run_directory)
    run(replace(study, note="Mpya", baselines=["majority"]), run_directory)
    changed = replace(study, mixes=study.mixes | {"SA": Mix(["swa", "aws"], {"aws": 0.01})})
    with pytest.raises(UserError, match="--overwrite"):
        run(changed, run_directory)
    assert not any(job["done"] for job in dry_run(changed, run_directory)["jobs"])
    run(changed, run_directory, overwrite=True)
    assert all(job["done"] for job in dry_run(changed, run_directory)["jobs"])
    rerun = {
        job.split("/")[1] for job, time in get_finish_times(run_directory).items() if initial_times.get(job) != time
    }
    assert rerun == {"majority", "SA-bert-tiny", "SA-electra-tiny"}


def test_report_starts_with_conclusion_and_is_self_contained(grid):
    page = (grid[1] / "report.html").read_text()
    assert page.index("crf is best on dev") < page.index("<table")
    assert "inconclusive" in page and "significantly better" not in page  # Each encoder has one seed.
    assert all(uri.startswith("data:") for uri in re.findall(r'(?:src|href)="([^"]*)"', page))
    assert len(list((grid[1] / "figures").glob("*.svg"))) == 3
    for name in ("overview", "comparisons", "pretraining", "cleaning", "tasks", "vocabularies"):
        assert {file.suffix for file in (grid[1] / "tables").glob(f"{name}.*")} == {".csv", ".md", ".tex"}


def test_report_accepts_unfinished_study(grid, tmp_path):
    run_directory = shutil.copytree(grid[1], tmp_path / "running")
    (run_directory / "summary.json").unlink()
    JobStatusStore(run_directory).set_status(
        next(job for job in get_states(run_directory) if "crf" in job), JobStatus()
    )
    summary = report(ReportSettings([str(run_directory)]), tmp_path / "report")
    assert len(summary["results"]) == 4
    assert "without a result so far: 1" in (tmp_path / "report/report.html").read_text()


def test_study_builds_dependencies_of_each_baseline_type(tiny_xlm_roberta, tmp_path):
    baselines = [
        f"{tiny_xlm_roberta}+ecws",
        {"name": "continued", "model": f"{tiny_xlm_roberta}+frequency+laft"},
        {"name": "stacked", "model": "lugha", "language_adapters": ["swa"]},
        {"name": "again", "model": "lugha", "adapter_from": "stacked"},
        "lstm",
    ]
    settings = {"epochs": 1, "pretrain": SHORT_PRETRAINING}
    study = Study(
        {"swa": [TEXT]},
        [POS],
        {},
        baselines,
        seeds=1,
        pretrain=SHORT_PRETRAINING,
        finetune={"epochs": 1},
        baseline_settings=settings,
    )
    models = [result["model"] for result in run(study, tmp_path)["results"]]
    assert models == ["lugha", baselines[0], "continued", "stacked", "again", "crf"]
    sizes = [read_summary(tmp_path / stage / "continued/quickstart-pos")["vocab_size"] for stage in ("augment", "laft")]
    assert sizes[0] == sizes[1] > 1300
    assert (tmp_path / "language-adapter/lugha/swa/language_adapter.safetensors").exists()


def test_failed_job_skips_only_its_dependents(tmp_path):
    study = write_file(
        tmp_path / "study.yaml",
        json.dumps(
            {"texts": {"swa": TEXT}, "tasks": [POS], "tokenizer": {"vocab_size": 6}, "pretrain": SHORT_PRETRAINING}
        ),
    )
    result = run_cli("run", study, "--workers", 2, "--out", tmp_path / "out")
    assert result.returncode == 2 and "crf" in result.stdout
    assert "tokenizer failed: --vocab-size 6 is too small" in result.stderr.splitlines()[-1]
    assert list(get_states(tmp_path / "out").values()) == ["done", "failed", "skipped", "skipped", "done", "done"]
    assert "tokenizer failed" in (tmp_path / "out/report.html").read_text()
    assert not read_summary(tmp_path / "out")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"mixes": {"Z": ["zul"]}}, "mix Z"),
        ({"mixes": {"S": {"languages": ["swa"], "cap": 3}}}, "'cap_mb'"),
        ({"architectures": ["elektra"]}, "'electra'"),
        ({"baselines": ["lugha+pfeifer"]}, "'pfeiffer'"),
        ({"baselines": [{"model": "crf", "epoch": 1}]}, "'epochs'"),
        ({"baselines": [{"model": "lugha+attention"}]}, "cannot label words"),
        ({"baselines": ["crf", "crf"]}, "share the directory"),
        ({"baselines": [{"model": "lugha", "name": "a", "adapter_from": "zz"}]}, "zz holds no adapter"),
        ({"against": "cfr"}, "'crf'"),
        ({"clean": {"skip": ["duplicate"]}}, "nearest"),
    ],
)
def test_study_is_validated_before_any_job(changes, message, tmp_path):
    with pytest.raises(UserError, match=message):
        run(parse_settings(Study, {"texts": {"swa": TEXT}, "tasks": POS} | changes), tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.skipif(not os.environ.get("LUGHA_TEST_SLURM"), reason="set LUGHA_TEST_SLURM=1 to submit jobs to Slurm")
def test_study_runs_on_slurm(tmp_path):
    baselines = [{"model": "lugha+pfeiffer", "epochs": 1, "two_view": True}]
    slurm = Slurm(minutes=10, gpus=0, cpus=1, memory_gb=2)
    study = Study(
        {"swa": [TEXT]}, [POS], {}, baselines, seeds=1, pretrain=SHORT_PRETRAINING, finetune={"epochs": 1}, slurm=slurm
    )
    with pytest.raises(JobsFailed, match="two_view needs added words"):
        run(study, tmp_path)
    assert list(get_states(tmp_path).values()) == ["done"] * 4 + ["failed", "done"]


def test_crf_accuracy_and_published_scores_on_a_built_in_task(real_data, monkeypatch, tmp_path):
    monkeypatch.setenv("LUGHA_DATA", str(real_data))
    assert run_finetune("crf", "masakhapos/zul", tmp_path / "crf")["test"]["accuracy"]["mean"] > 0.865
    report(ReportSettings([str(tmp_path / "crf")]), tmp_path / "report")
    assert "XLM-R (published: Visser et al. 2024)" in (tmp_path / "report/report.html").read_text()
