import csv
import json
import shutil

import pytest
from helpers import POS, SAMPLE, run_finetune, write_file

from lugha.report import ReportSettings, report
from lugha.reporting.figures import compute_rolling_mean
from lugha.reporting.tables import ReportTable
from lugha.reporting.writers import format_latex, format_markdown
from lugha_core.runs.output_directory import read_summary


def test_report_escapes_user_text_in_every_format(tmp_path):
    special_names = ("=1+1", "<b>$x_1$|\\input{a}&")
    for split in ("train", "dev", "test"):
        lines = [
            f"<script>{example}</script> ሰላም\t{special_names[len(example) % 2]}\n"
            for example in (SAMPLE / "topics" / f"{split}.tsv").read_text().replace("\t", " ").splitlines()
        ]
        write_file(tmp_path / "task" / f"{split}.tsv", "text\tlabel\n" + "".join(lines))
    for name, model in zip(special_names, ("majority", "tfidf-svm"), strict=True):
        run_finetune(model, f"{tmp_path / 'task'},kind=classification", tmp_path / model, name=name)
    report(ReportSettings([str(tmp_path / model) for model in ("majority", "tfidf-svm")]), tmp_path / "out")
    page = (tmp_path / "out/report.html").read_text()
    assert "&lt;script&gt;" in page and "ሰላም" in page and "<script" not in page and "<b>" not in page
    assert "&lt;b&gt;$x_1$" in next((tmp_path / "out/figures").iterdir()).read_text()
    for file in (tmp_path / "out").rglob("*.csv"):
        assert not any(cell.startswith("=") for row in csv.reader(file.read_text().splitlines()) for cell in row)
    table = ReportTable("", ["[a]"], [[special_names[1]]], 1)
    assert r"\textless{}b\textgreater{}\$x\_1\$\textbar{}\textbackslash{}input\{a\}\&" in format_latex(table)
    assert r"a-\kern0pt{}-b ?\textasciigrave{} c" in format_latex(ReportTable("name", ["a--b ?`\x7fc"], [], 1))
    assert r"| \<b\>\$x\_1\$\|\\input{a}\& |" in format_markdown(table)


def test_rolling_mean_uses_trailing_window_of_three():
    assert compute_rolling_mean([3, 6, 9, 0]) == [3, 4.5, 6, 5]


@pytest.fixture(scope="module")
def baseline_runs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("baselines")
    for model in ("majority", "crf"):
        run_finetune(model, POS, directory / model)
    return directory


def render_report(baseline_runs, directory, **crf_overrides):
    """Return the report's HTML, after applying `crf_overrides` to the summary of the CRF."""
    runs = shutil.copytree(baseline_runs, directory / "runs")
    write_file(runs / "crf/summary.json", json.dumps(read_summary(runs / "crf") | crf_overrides))
    report(ReportSettings([str(runs / "crf"), str(runs / "majority")]), directory / "report")
    return (directory / "report/report.html").read_text()


@pytest.mark.parametrize(("leaked_share", "expected"), [(None, "crf"), (0.5, "majority")])
def test_report_never_recommends_a_leaked_model(leaked_share, expected, baseline_runs, tmp_path):
    assert f"quickstart/pos: {expected}</h3>" in render_report(baseline_runs, tmp_path, leaked_share=leaked_share)


@pytest.mark.parametrize("citation", [None, "Dione et al. 2023"])
def test_report_marks_published_scores_for_built_in_tasks_only(citation, baseline_runs, tmp_path):
    page = render_report(baseline_runs, tmp_path, task="masakhapos/zul", citation=citation)
    assert ("XLM-R (published: Visser et al. 2024)" in page) == bool(citation)
