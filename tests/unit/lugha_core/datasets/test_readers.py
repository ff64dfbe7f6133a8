import csv
import unicodedata
from pathlib import Path

import datasets
import openpyxl
import pytest
from helpers import seeded, write_file
from hypothesis import assume, given
from hypothesis import strategies as st

from lugha_core.datasets.loading import load_task_dataset
from lugha_core.datasets.readers import read_examples
from lugha_core.errors import UserError
from lugha_core.tasks.example import Example

TEXTS = [f"habari ya siku ya {index}" for index in range(60)]


def format_rows(template):
    return "".join(
        template.format(text=text, label="xy"[index % 2], n=index) + "\n" for index, text in enumerate(TEXTS)
    )


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.csv", 'text,label\nNA,01\n"a, ""b""\nc",1\n', [("NA", "01"), ('a, "b"\nc', "1")]),
        ("a.csv", "Habari\n\n Label ; TEXT\nx;null\n;\n", [("null", "x")]),
        ("a.tsv", 'text\tlabel\n"a" b\tx\nc\u2028d\ty\n', [('"a" b', "x"), ("c\u2028d", "y")]),
        ("a.tsv", 'text\tlabel\n"a\tx\nb"\ty\n', [('"a', "x"), ('b"', "y")]),
        ("a.tsv", "category\theadline\ttext\nx\tKichwa\tHabari\n", [("Kichwa Habari", "x")]),
        ("a.csv", "title,content,label\nKichwa,Habari,x\n", [("Kichwa Habari", "x")]),
        ("a.txt", "id\tword\ttag\n# sent_id = 1\n1\tJuma\tX\n2\t#\tY\n", [("Juma #", "X")]),
        ("a.txt", "word tag id\nJuma X 1\nyuko Y 2\n", [("Juma yuko", "X")]),
        ("a.conll", "word tag lang\nJuma X sw\n", [("Juma", "X")]),
        ("a.jsonl", '{"tokens": ["Juma"], "ner_tags": ["B-PER"]}\n', [("Juma", "B-PER")]),
        ("a.jsonl", '{"text": "a", "label": 0}\n', [("a", "0")]),
        ("a.csv", "sentence,word,label\n1,Juma,X\n", [("Juma", "X")]),
    ],
)
def test_read_examples_keeps_cells_verbatim(name, content, expected, tmp_path):
    write_file(tmp_path / name, content)
    assert [(example.text, example.labels[0]) for example in read_examples(tmp_path / name)] == expected


def test_headerless_text_may_contain_delimiters_and_quotes(tmp_path):
    write_file(tmp_path / "a.csv", format_rows("{text};{label};") + 'saa 1;30;x;\nmwisho;;y;\n" a " b;x;\n')
    actual = [(example.text, *example.labels) for example in read_examples(tmp_path / "a.csv")[-3:]]
    assert actual == [("saa 1;30", "x"), ("mwisho", "y"), ('" a " b', "x")]


@seeded
@given(
    st.lists(st.text('ab ,;|"\t\n\u2028é', min_size=1).map(str.strip).filter(bool), min_size=1, max_size=6),
    st.sampled_from(",;\t"),
)
def test_delimited_reader_round_trips_csv_writer(tmp_path_factory, texts, delimiter):
    # Without commas, a quoted cell with a delimiter and a newline is indistinguishable from two unquoted rows.
    assume(delimiter == "," or not any(delimiter in text and "\n" in text for text in texts))
    path = tmp_path_factory.getbasetemp() / "written.csv"
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file, delimiter=delimiter).writerows([("text", "label"), *((text, "01") for text in texts)])
    assert read_examples(path) == [Example(text, ("01",)) for text in texts]


WORDS = st.sampled_from(["NA", "null", "01", '"', "#", "é", unicodedata.normalize("NFD", "ọ́"), "a\u2028b", "ሰላም", "=1"])


ENCODINGS = st.sampled_from(["utf-8", "utf-8-sig", "utf-16"])


@seeded
@given(st.lists(st.lists(WORDS, min_size=1), min_size=2), ENCODINGS, st.sampled_from([" ", "\t"]), st.integers(2, 4))
def test_conll_reader_round_trips_sentences(tmp_path_factory, sentences, encoding, delimiter, newline_count):
    sentences = [("Juma", *words) for words in sentences]
    blocks = ["\r\n".join(f"{word}{delimiter}O" for word in words) for words in sentences]
    path = tmp_path_factory.getbasetemp() / "words.txt"
    write_file(path, (newline_count * "\r\n").join(blocks).encode(encoding))
    assert [example.words for example in read_examples(path)] == sentences


def test_parquet_reader_maps_label_ids_to_names(tmp_path):
    tags = datasets.List(datasets.ClassLabel(names=["O", "B-PER"]))
    features = datasets.Features(tokens=datasets.List(datasets.Value("string")), ner_tags=tags)
    datasets.Dataset.from_dict({"tokens": [["na", "Juma"]], "ner_tags": [[0, 1]]}, features).to_parquet(
        tmp_path / "a.parquet"
    )
    assert read_examples(tmp_path / "a.parquet") == [Example.from_words(["na", "Juma"], ["O", "B-PER"])]


def test_workbook_reader_keeps_cells_as_text(tmp_path):
    workbook = openpyxl.Workbook()
    for row in (["Maoni ya wateja"], [], ["Text ", "LABEL"], ["NA", 1], [], [2027, "01"]):
        workbook.active.append(row)
    workbook.save(tmp_path / "a.xlsx")
    assert read_examples(tmp_path / "a.xlsx") == [Example("NA", ("1",)), Example("2027", ("01",))]


@pytest.mark.parametrize("label", ["pos", "review", "topic"])
def test_label_that_matches_a_column_name_is_not_a_header(label, tmp_path):
    write_file(tmp_path / "a.csv", f"nzuri sana,{label}\nmbaya sana,neg\nsafi kabisa,{label}\nhovyo kabisa,neg\n")
    assert [example.labels for example in read_examples(tmp_path / "a.csv")] == [(label,), ("neg",)] * 2


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.tsv", "text\tlabel\nhabari za leo\tx\nmpira wa miguu\ty\n"),
        ("a.txt", "word tag\nJuma N\nyupo V\n\nAli N\n\n"),
    ],
)
def test_read_examples_accepts_repeated_header_and_doubled_line_endings(name, content, tmp_path, caplog):
    examples = read_examples(Path(write_file(tmp_path / name, content)))
    assert read_examples(Path(write_file(tmp_path / name, f"{content}\ufeff{content}"))) == 2 * examples
    assert "repeated header rows skipped: 1" in caplog.text
    assert read_examples(Path(write_file(tmp_path / name, content.replace("\n", "\r\r\n")))) == examples
    assert ("doubled line endings" in caplog.text) == ("\n\n" in content)


@pytest.mark.parametrize(
    ("labels", "last", "expected_count"), [("xy", "Total,4", 4), ("01", "Grand total:,2.0", 4), ("01", "Total,1", 5)]
)
def test_totals_row_is_skipped_with_a_warning(labels, last, expected_count, tmp_path, caplog):
    lines = ["text,label", *(f"habari {index},{labels[index % 2]}" for index in range(4)), last, ""]
    assert len(read_examples(Path(write_file(tmp_path / "a.csv", "\n".join(lines))))) == expected_count
    assert ("line 6: skipping a row of totals" in caplog.text) == (expected_count == 4)


def test_unpaired_quotes_do_not_join_rows(tmp_path):
    write_file(tmp_path / "a.tsv", 'text\tlabel\tnote\n"a b\tx\nc d\ty\tsure\ne f"\tx\ng h\ty\n')
    assert [example.text for example in read_examples(tmp_path / "a.tsv")] == ['"a b', "c d", 'e f"', "g h"]
    write_file(tmp_path / "a.tsv", 'id\ttext\tlabel\n1\t"a b\nc d"\tx\n2\te f\ty\n')
    assert [example.text for example in read_examples(tmp_path / "a.tsv")] == ["a b\nc d", "e f"]


CONLLU = """# text = Vamonos ya
1-2\tVamonos\t_\t_\t_\t_\t_\t_\t_\t_
1\tVamos\tir\tVERB\tv\tNumber=Plur\t0\troot\t_\t_
2\tnos\tyo\tPRON\tp\t_\t1\tobj\t_\t_
2.1\tya\tya\tADV\t_\t_\t_\t_\t1:advmod\t_
"""


@pytest.mark.parametrize("name", ["a.conllu", "a.conll", "a.txt"])
def test_conllu_reader_fills_layers_for_syntactic_words(name, tmp_path):
    (example,) = read_examples(Path(write_file(tmp_path / name, CONLLU)))
    assert (example.words, example.labels) == (("Vamos", "nos"), ("VERB", "PRON"))
    assert example.layers == {
        "lemma": ("ir", "yo"),
        "upos": ("VERB", "PRON"),
        "xpos": ("v", "p"),
        "feats": ("Number=Plur", "_"),
        "head": ("0", "1"),
        "deprel": ("root", "obj"),
        "deps": ("_", "_"),
        "misc": ("_", "_"),
        "id": ("1", "2"),
        "location": (f"{tmp_path / name}, line 3", f"{tmp_path / name}, line 4"),
        "multiword": (CONLLU.split("\n")[1], ""),
        "comments": ("# text = Vamonos ya", ""),
    }


@pytest.mark.parametrize("label", ["xpos", "5"])
def test_conllu_label_option_selects_the_scored_layer(label, tmp_path):
    (example,) = load_task_dataset(write_file(tmp_path / "a.conllu", CONLLU) + f",label={label}", for_testing=True).test
    assert (example.labels, example.layers["upos"]) == (("v", "p"), ("VERB", "PRON"))


def test_conllu_reader_rejects_missing_column(tmp_path):
    with pytest.raises(UserError, match="line 6: expected 10 columns, but found 2"):
        read_examples(Path(write_file(tmp_path / "a.conllu", CONLLU + "3\tya\n")))
