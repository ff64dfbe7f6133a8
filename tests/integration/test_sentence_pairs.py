import itertools
import json

import pytest
import torch
from helpers import run_finetune, write_file
from transformers import pipeline

from finetune import FinetuneSettings, Predictor
from finetune.commands.predict import run_predict
from finetune.encoder.task_model import load_example_encoder
from finetune.inference.encoding import FinetuneBatch, collate_windows
from finetune.training.augmentation import mask_input_tokens
from lugha_core.errors import UserError
from lugha_core.tasks.example import Example

WORDS = ["mvua", "timu", "shule", "daktari", "soko", "mahindi", "mpira", "mwalimu", "dawa", "maji", "leo"]


@pytest.mark.parametrize("fixture", ["encoder", "tiny_xlm_roberta"])
def test_pair_encoding_matches_stock_tokenizer_and_keeps_separators(fixture, request):
    encoder = load_example_encoder(request.getfixturevalue(fixture), FinetuneSettings("", ""))
    encoder.max_length, tokenizer = 21, encoder.tokenizer
    pairs = [(" ".join(WORDS[:first]), " ".join(WORDS[:second])) for first in (1, 4, 9) for second in (1, 4, 11)]
    windows = [views[0][0] for views in encoder.encode_examples([Example.from_pair(*pair, ()) for pair in pairs])]
    expected = [tokenizer(*pair, truncation=True, max_length=21)["input_ids"] for pair in pairs]
    assert [window.input_ids for window in windows] == expected
    batch = FinetuneBatch(*map(torch.from_numpy, collate_windows(windows, tokenizer.pad_token_id)))
    is_special = torch.isin(batch.input_ids, torch.tensor(tokenizer.all_special_ids))
    assert torch.equal(mask_input_tokens(batch, 1.0, -1).input_ids == -1, ~is_special)


def test_saved_pair_classifier_matches_transformers_pipeline(encoder, tmp_path):
    rows = [f"{first},{second},{first < second}\n" for first, second in itertools.permutations(WORDS, 2)]
    task = write_file(tmp_path / "pairs.csv", "premise,hypothesis,label\n" + "".join(rows))
    assert run_finetune(encoder, task, tmp_path / "run", epochs=8, folds=1)["kind"] == "pair_classification"
    run_predict(str(tmp_path / "run"), task, output_file=tmp_path / "predicted.jsonl")
    results = list(map(json.loads, (tmp_path / "predicted.jsonl").read_text().splitlines()))
    classifier = pipeline("text-classification", str(tmp_path / "run" / "model"), dtype=torch.float32)
    expected = classifier([{"text": result["text"], "text_pair": result["text_pair"]} for result in results])
    assert [result["confidence"] for result in results] == pytest.approx([row["score"] for row in expected], abs=2e-4)
    predictor = Predictor(tmp_path / "run")
    del results[0]["input_label"]
    assert next(predictor.predict([("mvua", "timu")])) == pytest.approx(results[0], abs=2e-4)
    with pytest.raises(UserError, match="needs a pair of texts"):
        next(predictor.predict("mvua"))
