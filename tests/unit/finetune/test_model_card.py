import re
import unicodedata

import pytest
import yaml
from helpers import NER, TOPICS, run_finetune
from tokenizers import Tokenizer, models, normalizers
from transformers import AutoTokenizer

from finetune.normalization import NORMALIZERS, TOKENIZER_NORMALIZERS, prepend_normalizer


def run_card_example(model_directory, texts):
    code = re.search(r"```python\n(.*?)```", (model_directory / "README.md").read_text(), re.DOTALL)[1]
    exec(code.replace('"MODEL"', repr(str(model_directory))), variables := {"texts": texts})
    return variables["results"]


def test_tagger_card_has_scores_and_a_call_that_reads_long_text(encoder, tmp_path):
    summary = run_finetune(encoder, NER, tmp_path, epochs=3)
    card = (tmp_path / "model/README.md").read_text()
    assert yaml.safe_load(card.split("---")[1])["pipeline_tag"] == "token-classification"
    assert f"{summary['test']['entity_micro_f1']['mean']:.3f}" in card and '"B-PER"' in card and encoder not in card
    text = "Juma anaishi Arusha. " * 40
    assert run_card_example(tmp_path / "model", [text])[0][-1]["end"] > len(text) - 25


def test_stock_tokenizer_normalizes_and_truncates(tiny_xlm_roberta, tmp_path):
    run_finetune(tiny_xlm_roberta, TOPICS, tmp_path, epochs=1, normalise="nfkc")
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "model")
    assert tokenizer("Ｔｉｍｕ").input_ids == tokenizer("Timu").input_ids
    assert len(run_card_example(tmp_path / "model", ["Timu ilishinda. " * 100])) == 1


def test_card_of_a_baseline_offers_no_pipeline(tmp_path):
    run_finetune("majority", NER, tmp_path)
    assert "pipeline(" not in (tmp_path / "model/README.md").read_text()


@pytest.mark.parametrize("name", TOKENIZER_NORMALIZERS)
def test_tokenizer_normalizer_equals_the_python_one(name):
    backend, text = Tokenizer(models.WordPiece()), unicodedata.normalize("NFD", "Ọ̀rọ̀,  ﬁn! ng'ombe ሰላም። ")
    backend.normalizer = normalizers.Lowercase()
    extended = prepend_normalizer(backend, name)
    assert extended.normalizer.normalize_str(text) == NORMALIZERS[name](text).lower()
    assert prepend_normalizer(extended, name).to_str() == extended.to_str()
