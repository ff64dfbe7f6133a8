import pytest

from lugha_core.corpus.sources import resolve_source


@pytest.mark.parametrize(
    ("code", "expected"),
    [("zul", "zu"), ("swh_Latn", "sw"), ("yue_Hant", "zh-yue"), ("als_Latn", "sq"), ("als", "als"), ("nso", "nso")],
)
def test_wikipedia_source_maps_iso_code_to_wiki_code(code, expected, monkeypatch):
    monkeypatch.setattr("lugha_core.corpus.sources._download_hub_corpus", str)
    assert resolve_source(f"wikipedia:{code}") == f"wikimedia/wikipedia:20231101.{expected}"
