import hashlib
import http.server
import threading
from collections import Counter
from functools import partial

import pytest
from helpers import SAMPLE

from lugha_core.datasets.catalog import CatalogEntry, load_catalog
from lugha_core.datasets.loading import load_task_dataset
from lugha_core.errors import UserError


def test_builtin_task_is_downloaded_and_verified(tmp_path, monkeypatch):
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=SAMPLE / "ner")
    checksums = {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in (SAMPLE / "ner").iterdir()}
    monkeypatch.setenv("LUGHA_CACHE", str(tmp_path))
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/"
        urls = {name: url + name for name in checksums}
        for name, expected_checksums in {"good/swa": checksums, "bad/swa": checksums | {"test.txt": "0" * 64}}.items():
            monkeypatch.setitem(load_catalog(), name, CatalogEntry("CC0", "Nobody", urls, expected_checksums, {}))
        assert load_task_dataset("good/swa").language == "swa"
        with pytest.raises(UserError, match="cannot fetch bad/swa"):
            load_task_dataset("bad/swa")
        server.shutdown()
    assert load_task_dataset("good/swa").train == load_task_dataset(str(SAMPLE / "ner")).train


@pytest.mark.parametrize(
    ("name", "kind", "sizes"),
    [
        ("masakhaner2/zul", "ner", [5848, 836, 1670]),
        ("masakhaner2/xho", "ner", [5718, 817, 1633]),
        ("masakhapos/zul", "tagging", [753, 150, 601]),
        ("ud_wolof_wtb/wol", "tagging", [1188, 449, 470]),
        ("ud/wo_wtb", "parsing", [1188, 449, 470]),
        ("ud/mt_mudt,label=upos", "tagging", [1123, 433, 518]),
        ("masakhanews/xho", "classification", [1032, 147, 297]),
        ("afrisenti/amh", "classification", [5984, 1497, 1999]),
        ("sib200/swa", "classification", [701, 99, 204]),
        ("antc/zul", "classification", [2961, 424, 847]),
        ("violens/ben", "classification", [2700, 1330, 2016]),
        ("bengali_hate_speech/ben", "classification", [980, 126, 294]),
        ("masakhanews/swa", "classification", [350, 237, 476]),
        ("iitp_product_reviews/hin", "classification", [4182, 523, 523]),
        ("kancmd_sentiment/kan-eng", "classification", [6136, 767, 768]),
        ("kancmd_offensive/kan-eng", "classification", [6217, 777, 778]),
        ("gluecos_sentiment/hin-eng", "classification", [10079, 1260, 0]),
        ("ai4d_malawi_news/nya", "classification", [1436, 0, 0]),
    ],
)
def test_builtin_tasks_have_published_split_sizes(name, kind, sizes, real_data, monkeypatch):
    monkeypatch.setenv("LUGHA_DATA", str(real_data))
    task = load_task_dataset(name)
    actual = Counter()
    for split in ("train", "dev", "test"):
        actual["train" if split in task.derived_splits else split] += len(getattr(task, split))
    assert (task.kind, [actual[split] for split in ("train", "dev", "test")]) == (kind, sizes)


def test_catalog_checksums_match_published_files(real_data):
    checked_count = 0
    for name, entry in load_catalog().items():
        directory = real_data / "tasks" / (entry.local_directory or name)
        for file, expected in entry.sha256.items() if directory.is_dir() else ():
            assert file in entry.urls
            assert hashlib.sha256((directory / file).read_bytes()).hexdigest() == expected
            checked_count += 1
    assert checked_count > 60
