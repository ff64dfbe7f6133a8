"""The formats of `lugha predict --out`. `lugha finetune` reads each of them back."""

import csv
import io
import itertools
import json
import re
import tempfile
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from functools import partial
from math import exp
from pathlib import Path
from typing import Any

import msgspec

from finetune.inference.conllu import format_conllu
from finetune.inference.streaming import Record, Result, merge_predictions
from lugha_core.errors import UserError
from lugha_core.io.atomic import escape_formula
from lugha_core.io.files import get_file_extension
from lugha_core.tasks import TaskType

type Formatter = Callable[[Iterable[Result], TaskType], Iterator[bytes]]

_JSON_ENCODER = msgspec.json.Encoder(enc_hook=str)


def select_formatter(path: Path | None, task_type: TaskType) -> Formatter:
    """JSON Lines, unless the extension names another format."""
    if (extension := get_file_extension(path) if path else "") in (".xlsx", ".xls", ".parquet"):
        raise UserError(f"--out {path}: cannot write {extension}; use one of {', '.join(FORMATTERS)}")
    formatter = FORMATTERS.get(extension, format_json_lines)
    if formatter is not format_json_lines and task_type.has_trees != (formatter is format_treebank):
        reason = (
            "a parser writes .conllu or .jsonl"
            if task_type.has_trees
            else f"CoNLL-U needs a parser, not a {task_type.name} model"
        )
        raise UserError(f"--out {path}: {reason}")
    if formatter is format_conll and not task_type.is_word_level:
        raise UserError(f"{path}: CoNLL has a label for each word, not for {task_type.name}; use .jsonl, .csv or .json")
    return formatter


def merge_fields(record: Record, fields: dict[str, Any]) -> dict[str, Any]:
    return _rename_fields(record, fields) | fields


def _rename_fields(record: Record, output_names: Container[str]) -> dict[str, Any]:
    """An input field with the name of an output field, such as a gold `label`, gets the prefix `input_`."""
    carried = {}
    for name, value in record.fields.items():
        while name.lower() in output_names or name in carried:
            name = f"input_{name}"
        carried[name] = value
    return carried


def format_json_lines(results: Iterable[Result], task_type: TaskType) -> Iterator[bytes]:
    for record, predictions in results:
        first, text_fields = next(predictions), record.example.get_text_fields()
        row = merge_fields(record, text_fields | first.fields)
        if first.is_last:
            yield _encode_json(row) + b"\n"
            continue
        # The words of a long text take many times its size, so they are written segment by segment.
        head = {key: value for key, value in row.items() if key not in first.fields}
        yield _encode_json(head)[:-1] + b', "words": ['
        others: dict[str, list[Any]] = {key: [] for key in first.fields if key != "words"}
        separator = b""
        for prediction in itertools.chain([first], predictions):
            if words := prediction.fields["words"]:
                yield separator + _encode_json(words)[1:-1]
                separator = b", "
            for key, items in others.items():
                items += prediction.fields[key]
        yield (b"], " + _encode_json(others)[1:] if others else b"]}") + b"\n"


def format_table(results: Iterable[Result], task_type: TaskType, delimiter: str) -> Iterator[bytes]:
    """A row for each text or for each word. The header depends on all rows, so those go to a temporary file first."""

    def format_row(cells: Iterable[str]) -> bytes:
        text = io.StringIO()
        csv.writer(text, delimiter=delimiter).writerow(map(escape_formula, cells))
        return text.getvalue().encode()

    names: dict[str, None] = {}
    with tempfile.TemporaryFile() as rows:
        for row in _list_word_rows(results) if task_type.is_word_level else _list_text_rows(results):
            names |= dict.fromkeys(row)
            rows.write(_JSON_ENCODER.encode({name: _format_cell(value) for name, value in row.items()}) + b"\n")
        rows.seek(0)
        yield "\ufeff".encode() + format_row(names)  # Without a byte-order mark, Excel assumes a legacy encoding.
        for row in map(msgspec.json.decode, rows):
            yield format_row(row.get(name, "") for name in names)


def format_conll(results: Iterable[Result], task_type: TaskType) -> Iterator[bytes]:
    """The input's other fields become comments."""
    yield b"\n"  # Appended to a file without a final blank line, the first sentence would join that file's last.
    for record, predictions in results:
        comments = _format_comments(record.fields)
        for words in filter(None, (prediction.fields["words"] for prediction in predictions)):
            yield "".join([*comments, *(f"{word['text']}\t{word['label']}\n" for word in words), "\n"]).encode()


def format_treebank(results: Iterable[Result], task_type: TaskType) -> Iterator[bytes]:
    """The input's other fields become comments."""
    parts = (
        (record.example, prediction.fields["words"], _format_comments(_rename_fields(record, ("sent_id", "text"))))
        for record, predictions in results
        for prediction in predictions
    )
    return map(str.encode, format_conllu(parts))


def _format_comments(fields: Mapping[str, Any]) -> list[str]:
    return [f"# {re.sub(r'[^\w.]', '_', key) or '_'} = {_encode_json(item).decode()}\n" for key, item in fields.items()]


def format_label_studio(results: Iterable[Result], task_type: TaskType) -> Iterator[bytes]:
    """Tasks with pre-annotations, for a labeling configuration with the names `text` and `label`."""
    yield b"["
    merged = ((record, merge_predictions(predictions)) for record, predictions in results)
    for index, (record, (fields, log_confidence, _)) in enumerate(
        item for item in merged if item[0].example.text.strip()
    ):
        if task_type.is_word_level:
            spans = fields["entities" if task_type.has_spans else "words"]
            values = [
                {key: span[key] for key in ("start", "end", "text")} | {"labels": [span["label"]]} for span in spans
            ]
        else:
            choices = fields["labels"] if task_type.is_multilabel else [fields["label"]] * bool(fields["label"])
            values = [{"choices": choices}]
        control = {"from_name": "label", "to_name": "text", "type": "labels" if task_type.is_word_level else "choices"}
        result = [control | {"value": value} for value in values]
        prediction = {"model_version": "lugha", "score": round(exp(log_confidence), 4), "result": result}
        task = {"data": merge_fields(record, record.example.get_text_fields()), "predictions": [prediction]}
        yield b"," * bool(index) + b"\n" + _encode_json(task)
    yield b"\n]\n"


FORMATTERS: dict[str, Formatter] = {
    ".jsonl": format_json_lines,
    ".csv": partial(format_table, delimiter=","),
    ".tsv": partial(format_table, delimiter="\t"),
    ".conll": format_conll,
    ".conllu": format_treebank,
    ".json": format_label_studio,
}


def _list_text_rows(results: Iterable[Result]) -> Iterator[dict[str, Any]]:
    for record, predictions in results:
        fields = next(predictions).fields
        cells = {key: "|".join(map(str, value)) if isinstance(value, list) else value for key, value in fields.items()}
        yield merge_fields(record, record.example.get_text_fields() | cells)


def _list_word_rows(results: Iterable[Result]) -> Iterator[dict[str, Any]]:
    segments = ((record, prediction) for record, predictions in results for prediction in predictions)
    for sentence_id, (record, prediction) in enumerate(segments, 1):
        for word_id, word in enumerate(prediction.fields["words"], 1):
            row = {"sentence_id": sentence_id, "word_id": word_id, "word": word["text"], "label": word["label"]}
            row["confidence"] = word["confidence"]
            yield row | merge_fields(record, row)


def _format_cell(value: Any) -> str:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return "" if value is None else str(value)


def _encode_json(value: Any) -> bytes:
    return msgspec.json.format(_JSON_ENCODER.encode(value), indent=0)
