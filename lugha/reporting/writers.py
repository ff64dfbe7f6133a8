"""Writes the report's tables and figures as files. User-supplied text is escaped in each format."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from lugha.reporting.figures import SvgFigure
from lugha.reporting.tables import ReportTable
from lugha_core.io.atomic import write_csv, write_text_atomic
from lugha_core.io.manifest import delete_recorded
from lugha_core.runs.output_directory import Summary

_MARKDOWN_SPECIAL_CHARACTER = re.compile(r"[\\`*_\[\]<>|&~$]")
_LATEX_ESCAPES = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "'": r"\textquotesingle{}",
    '"': r"\texttt{\char34}",  # The default font encoding has a straight double quote only in this family.
    "±": r"$\pm$",
    # At the start of a row, these would be parsed as arguments of the preceding line break.
    "[": "{[}",
    "*": "{*}",
}
_LATEX_LIGATURE_BOUNDARY = re.compile(r"(?<=-)(?=-)|(?<=,)(?=,)|(?<=[!?])(?=‘)")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def write_results(results: list[Summary], output_directory: Path) -> None:
    rows = (
        (result["model"], result["task"], result["language"] or "", seed["seed"], split, *entry)
        for result in results
        for seed in result["seeds"]
        for split in ("dev", "cv", "test", "test_unseen")
        for entry in seed.get(split, {}).get("metrics", {}).items()
    )
    write_csv(output_directory / "results.csv", ("model", "task", "language", "seed", "split", "metric", "value"), rows)


def write_tables(tables: Iterable[ReportTable], output_directory: Path) -> None:
    directory = _delete_previous_files(output_directory / "tables")
    for table in tables:
        write_csv(directory / f"{table.name}.csv", table.header, table.rows)
        write_text_atomic(directory / f"{table.name}.md", format_markdown(table))
        write_text_atomic(directory / f"{table.name}.tex", format_latex(table))


def write_figures(figures: Iterable[SvgFigure], output_directory: Path) -> None:
    directory = _delete_previous_files(output_directory / "figures")
    for index, figure in enumerate(figures, 1):
        write_text_atomic(directory / f"{index}-{figure.name}.svg", figure.svg)


def format_markdown(table: ReportTable) -> str:
    def format_row(cells: Sequence[str]) -> str:
        escaped = (_MARKDOWN_SPECIAL_CHARACTER.sub(r"\\\g<0>", " ".join(cell.split())) for cell in cells)
        return f"| {' | '.join(escaped)} |\n"

    alignments = ["---" if column < table.text_column_count else "--:" for column in range(len(table.header))]
    return "".join(map(format_row, [table.header, alignments, *table.rows]))


def format_latex(table: ReportTable) -> str:
    def format_row(cells: Sequence[str]) -> str:
        return " & ".join(map(_escape_latex, cells)) + " \\\\\n"

    alignments = ("l" * table.text_column_count).ljust(len(table.header), "r")
    body = f"\\hline\n{format_row(table.header)}\\hline\n{''.join(map(format_row, table.rows))}\\hline\n"
    return f"\\begin{{tabular}}{{{alignments}}}\n{body}\\end{{tabular}}\n"


def _escape_latex(text: str) -> str:
    escaped = " ".join(_CONTROL_CHARACTER.sub(" ", text).split()).translate(str.maketrans(_LATEX_ESCAPES))
    return _LATEX_LIGATURE_BOUNDARY.sub(r"\\kern0pt{}", escaped)  # LuaTeX forms a ligature across empty braces.


def _delete_previous_files(directory: Path) -> Path:
    delete_recorded(directory)
    directory.mkdir(exist_ok=True)
    return directory
