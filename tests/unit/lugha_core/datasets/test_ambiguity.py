"""Files with more than one plausible interpretation."""

import pytest
from helpers import write_file

from lugha_core.datasets.loading import load_task_dataset
from lugha_core.errors import UserError
from lugha_core.io.hashing import hash_json


def load_examples(path, content, options=""):
    return load_task_dataset(write_file(path, content) + options, for_testing=True).test


def format_labels(labels):
    return "text,label\n" + "".join(f"habari ya {index},{label}\n" for index, label in enumerate(labels.split()))


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("#Kenya B-LOC\nleo O\n\n#Habari O\nAli B-PER\n", ["#Kenya leo", "#Habari Ali"]),
        ("leo O\n#newparents O\n#a=b O\nAli B-PER\n", ["leo #newparents #a=b Ali"]),
        ("#mvua TAG\nleo ADV\n\n#jua TAG\nkesho ADV\n", ["#mvua leo", "#jua kesho"]),
        ("# source a\n# text = leo\nleo ADV\n\nkesho ADV\n# SYM\n", ["leo", "kesho #"]),
        ("Học sinh\tN\nđến\tV\nthư viện\tN\n\n" * 3, ["Học sinh đến thư viện"] * 3),
        ("-DOCSTART- -X- -X- O\n\nAli NNP B-NP B-PER\nyupo VB B-VP O\n", ["Ali yupo"]),
        ('Maneno yangu\n\n"Ali"\t"N"\n""""\t"PUNCT"\n', ['Ali "']),
        ("Ali;B-PER\nyupo;O\n\nMoi;B-PER\nleo;O\nsasa;O\n", ["Ali yupo", "Moi leo sasa"]),
        ("Ali N;SG\nyupo V;SG\n", ["Ali yupo"]),
    ],
)
def test_conll_reader_keeps_every_word(content, expected, tmp_path):
    assert [example.text for example in load_examples(tmp_path / "a.txt", content)] == expected


@pytest.mark.parametrize(
    ("labels", "options", "expected"),
    [
        ("4 4.0 5.0 01", "", ["4", "4", "5", "01"]),
        ("4.0 5.0", "", ["4.0", "5.0"]),
        ("a b a#b", "", ["a", "b", "a b"]),
        ("a b a#b", ",kind=classification", ["a", "b", "a#b"]),
        ("a b a+b", ",kind=multilabel", ["a", "b", "a b"]),
        ("C# C FOOD#PRICE sci/tech", "", ["C#", "C", "FOOD#PRICE", "sci/tech"]),
    ],
)
def test_labels_are_unified(labels, options, expected, tmp_path):
    examples = load_examples(tmp_path / "a.csv", format_labels(labels), options)
    assert [" ".join(example.labels) for example in examples] == expected


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.tsv", "1\tAli\tB-PER\tO\n2\tyupo\tO\tO\n\n1\tMoi\tB-ORG\tB-PER\n", "", "label=3 or .*label=4"),
        ("a.txt", "Ali B-PER\nJuma X-PER\n", ",kind=ner", "not 'X-PER'"),
        ("a.txt", "N Ali\nV yupo\n\nN Moi\nN Juma\nV alifika\n", "", "text=2,label=1"),
        ("a.txt", "nzuri sana\tx\nmbaya sana\ty\n\n" * 3, "", "kind=tagging or ,kind=classification"),
        ("a.csv", format_labels("0.0 0.1 0.25 0.5 0.7 1.0"), "", "scores on a scale"),
        ("a.csv", format_labels("a b a/b"), "", "'a/b' several labels"),
        ("a.csv", "text,label\na,x\n", ",kind=pair_classification", "text_pair=COLUMN"),
        ("a.jsonl", '{"text": "Ali", "label": "x", "spans": [[0, 3, "PER"]]}', "", "label=spans"),
        ("a.conllu", "l\tAli" + "\t_" * 8 + "\n", "", "line 1: expected a word ID"),
        ("a.conllu", "1\t" + "\t_" * 8 + "\n", "", "line 1: the FORM column is empty"),
    ],
)
def test_ambiguous_file_is_rejected_with_the_option(name, content, options, message, tmp_path):
    with pytest.raises(UserError, match=message):
        load_examples(tmp_path / name, content, options)


@pytest.mark.parametrize(
    ("header", "options", "expected"),
    [
        ("premise,hypothesis", "", ("a b", "c d")),
        ("sentence2,sentence1", "", ("c d", "a b")),
        ("swali,jibu", ",text=swali,text_pair=jibu", ("a b", "c d")),
        ("swali,jibu", ",text=swali+jibu,kind=pair_classification", ("a b", "c d")),
        ("premise,hypothesis", ",text=premise+hypothesis", None),
    ],
)
def test_pair_columns_are_inferred_or_selected(header, options, expected, tmp_path):
    assert load_examples(tmp_path / "a.csv", f"{header},label\na b,c d,x\n", options)[0].pair == expected


def test_initial_inside_tag_is_converted_without_changing_the_fingerprint(tmp_path):
    task = load_task_dataset(write_file(tmp_path / "a.txt", "Ali I-PER\nJuma I-PER\n"), for_testing=True)
    assert task.test[0].labels == ("B-PER", "I-PER")
    assert task.compute_fingerprint() == hash_json(["ner", [], [], [("Ali Juma", ("I-PER", "I-PER"))]])
