import numpy as np
import pytest
import torch

from finetune.distillation.labeling import select_uncertain_examples
from finetune.distillation.quantization import Int8Linear, can_quantize, quantize_linear_layers
from lugha_core.tasks.example import Example


def test_selection_prefers_uncertain_examples_within_the_word_budget():
    examples = [Example.from_words(["neno"] * 4, ()) for _ in range(4)]
    confidences = np.repeat([0.99, 0.5, 0.9, 0.6], 4)
    log_probs = np.log(np.stack([confidences, 1 - confidences], 1))
    assert select_uncertain_examples(examples, log_probs, 9).tolist() == [False, True, False, True]
    assert select_uncertain_examples(examples, log_probs, 1).tolist() == [False, True, False, False]
    assert select_uncertain_examples(examples, log_probs, 99).all()


@torch.no_grad()
def test_int8_error_is_small_for_each_token_despite_an_outlier():
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(512, 512), torch.nn.Linear(512, 3))
    if not can_quantize(network):
        pytest.skip("this CPU has no int8 kernels")
    inputs = torch.randn(2, 5, 512)
    inputs[0, 0] *= 1000
    expected = network[0](inputs)
    quantize_linear_layers(network, lambda: network(torch.randn(200, 512)))
    assert [isinstance(layer, Int8Linear) for layer in network] == [True, False]
    assert ((network[0](inputs) - expected).norm(dim=-1) / expected.norm(dim=-1)).max() < 0.03


@torch.no_grad()
def test_int8_error_is_small_despite_outlier_channels():
    torch.manual_seed(0)
    network = torch.nn.ModuleDict({"used": torch.nn.Linear(512, 512), "unused": torch.nn.Linear(512, 512)})
    if not can_quantize(network):
        pytest.skip("this CPU has no int8 kernels")
    calibration_inputs, inputs = rows = torch.randn(2, 200, 512)
    rows[..., 0] += 300
    rows[..., 1] *= 50
    network.used.weight[:, :2] /= 50
    expected = network.used(inputs)
    quantize_linear_layers(network, lambda: network.used(calibration_inputs))
    assert isinstance(network.used, Int8Linear) and isinstance(network.unused, torch.nn.Linear)
    assert (network.used(inputs) - expected).norm() / expected.norm() < 0.03
