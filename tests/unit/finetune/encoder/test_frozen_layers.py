from contextlib import nullcontext

import pytest
import torch
from helpers import POS
from torch.nn.modules.module import register_module_forward_hook

from finetune import FinetuneSettings
from finetune.encoder import estimator, frozen_layers
from finetune.experiment.inputs import Experiment
from pretrain import pretrain


def fit_network(model, **changes):
    values = {"epochs": 3, "frozen_layers": 2, "dropout": 0, "input_mask_rate": 0, "unlabelled_words": 0}
    experiment = Experiment.prepare(FinetuneSettings(model, POS, **values | changes))
    fitter = estimator.EncoderEstimator("encoder", experiment.resolve_settings(), experiment.data)
    calls = []
    with register_module_forward_hook(lambda module, *_: calls.append(isinstance(module, torch.nn.Linear))):
        network = fitter.fit(0, None).network
    return network.state_dict(), sum(calls)


@pytest.mark.parametrize(
    ("model", "changes", "is_cached"),
    [
        ("bert-tiny", {}, True),
        ("convbert-tiny", {}, True),
        ("modernbert-tiny", {}, True),
        ("bert-tiny", {"adapter": "pfeiffer"}, False),
    ],
)
def test_cache_saves_operations_and_changes_no_weight(
    model, changes, is_cached, make_pretrain_settings, tmp_path, monkeypatch
):
    pretrain(make_pretrain_settings(model=model, steps=1), tmp_path)
    weights, call_count = fit_network(str(tmp_path), **changes)
    monkeypatch.setattr(estimator, "cache_lower_layers", lambda *_: nullcontext())
    expected_weights, uncached_count = fit_network(str(tmp_path), **changes)
    torch.testing.assert_close(weights, expected_weights, atol=2e-4, rtol=0)
    assert (call_count < uncached_count) == is_cached


@pytest.mark.parametrize("device_type", ["cpu", "cuda"])
def test_only_the_frozen_layers_lose_dropout(device_type, encoder, monkeypatch):
    monkeypatch.setattr(frozen_layers, "get_device", lambda _: torch.device(device_type))
    experiment = Experiment.prepare(FinetuneSettings(encoder, POS, frozen_layers=1, unlabelled_words=0))
    network = estimator.EncoderEstimator("encoder", experiment.resolve_settings(), experiment.data).build_network(0)
    token_ids = torch.arange(5, 13)[None]
    with frozen_layers.cache_lower_layers(network, 1):
        network.train()(token_ids, token_ids > 0)
    backbone = network.model.base_model
    assert [module.training for module in (backbone.embeddings, *backbone.encoder.layer[:2])] == [False, False, True]
