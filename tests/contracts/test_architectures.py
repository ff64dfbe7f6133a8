"""What every entry of ARCHITECTURES must satisfy. DistilBERT exercises the generic spec."""

import copy
import logging
import re
import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import CPU
from safetensors.torch import load_file, save_file
from torch import nn
from transformers import AutoModel, AutoModelForMaskedLM, AutoModelForSequenceClassification, AutoTokenizer, pipeline
from transformers.models.electra.modeling_electra import ElectraDiscriminatorPredictions

from lugha_core.corpus.dataset import Corpus
from lugha_core.errors import UserError
from lugha_core.models.adapters import AdapterStack
from lugha_core.models.architectures import (
    ARCHITECTURES,
    build_encoder_config,
    build_generator_config,
    get_architecture,
)
from lugha_core.models.architectures.base import ModelSize
from lugha_core.models.loading import get_max_sequence_length, load_model, optimize_model, set_dropout
from pretrain import PretrainSettings, pretrain
from pretrain.data.dataloader import build_validation_batch
from pretrain.data.masking import MaskingCollator
from pretrain.data.token_cache import tokenize_corpus
from pretrain.initialization.warm_start import apply_warm_start
from pretrain.objectives import OBJECTIVES, load_objective_class
from pretrain.objectives.mlm import MaskedLanguageModeling, sample_categorical
from pretrain.objectives.rtd import ReplacedTokenDetection
from pretrain.optimizers import create_optimizers
from pretrain.recipes import resolve_pretrain_settings

MODEL_TYPES = [*ARCHITECTURES, "distilbert"]
PRETRAINABLE_TYPES = [name for name, spec in ARCHITECTURES.items() if spec.default_objective]
RTD_TYPES = [name for name in PRETRAINABLE_TYPES if ARCHITECTURES[name].generator_type]
WARM_START_TYPES = [name for name in PRETRAINABLE_TYPES if ARCHITECTURES[name].supports_warm_start]
SEQUENCE_LENGTH = 24
SENTENCE = "Juma ana ng'ombe [MASK] huko Arusha."

for_each_model_type = pytest.mark.parametrize("model_type", MODEL_TYPES)


def build_model(model_type, tokenizer, auto_class=AutoModelForMaskedLM, **config_values):
    config = get_architecture(model_type).build_config(ModelSize(2, 32, 4, 16), tokenizer, SEQUENCE_LENGTH)
    config.update(config_values)
    torch.manual_seed(0)
    return auto_class.from_config(config).eval()


def perturb_weights(model):
    """Zero biases and small weights would hide errors."""
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(0.05 * torch.randn_like(parameter))
    return model.eval()


def assert_equal_gradients(optimized, reference):
    for (name, actual), expected in zip(optimized.named_parameters(), reference.parameters(), strict=True):
        tolerance = 1e-4 * expected.grad.abs().max().item() + 1e-6
        torch.testing.assert_close(actual.grad, expected.grad, rtol=1e-3, atol=tolerance, msg=name)


def build_labels(batch):
    target_ids = batch.target_ids.gather(1, batch.masked_positions)
    return torch.full_like(batch.target_ids, -100).scatter(1, batch.masked_positions, target_ids)


def compute_first_head_scores(encoder, input_ids):
    if encoder.config.model_type == "modernbert":
        encoder.set_attn_implementation("eager")
        return encoder(input_ids=input_ids, output_attentions=True).attentions[0][0, 0]
    hidden = getattr(encoder, "embeddings_project", nn.Identity())(encoder.embeddings(input_ids))[0]
    attention = encoder.encoder.layer[0].attention.self
    query, key = (layer(hidden)[:, : attention.attention_head_size] for layer in (attention.query, attention.key))
    return query @ key.T


@pytest.fixture
def batch(tokenizer):
    torch.manual_seed(0)
    windows = torch.randint(5, len(tokenizer), (3, SEQUENCE_LENGTH - 2))
    return MaskingCollator(tokenizer, 0.8, 0.1, CPU)(windows, torch.zeros(3), 0.2, [0])


def test_registries_and_tokenization_import_neither_torch_nor_transformers():
    modules = "lugha_core.models.architectures, lugha_core.models.sources, lugha_core.tokenization.flota, pretrain"
    script = f"import sys, {modules}; assert not {{'torch', 'transformers'}} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", script], check=True)


@for_each_model_type
def test_get_layers_returns_the_transformer_layers(model_type, tokenizer):
    model, spec = build_model(model_type, tokenizer), get_architecture(model_type)
    assert len(spec.get_layers(model)) == 2 and spec.get_layers(model) is spec.get_layers(model.base_model)
    assert spec.model_type == model.config.model_type == model_type


@for_each_model_type
def test_max_sequence_length_is_the_trained_length(model_type, tokenizer):
    model, tokenizer = build_model(model_type, tokenizer), copy.copy(tokenizer)
    tokenizer.model_max_length = 512
    assert get_max_sequence_length(model.config, tokenizer) == SEQUENCE_LENGTH
    assert model(input_ids=torch.full((1, SEQUENCE_LENGTH), 7)).logits.isfinite().all()


@for_each_model_type
@pytest.mark.parametrize("auto_class", [AutoModel, AutoModelForSequenceClassification])
def test_load_model_accepts_a_new_head_and_rejects_missing_encoder_weights(model_type, auto_class, tokenizer, tmp_path):
    model, spec = build_model(model_type, tokenizer), get_architecture(model_type)
    model.save_pretrained(tmp_path)
    assert load_model(auto_class, str(tmp_path))[1] or auto_class is AutoModel

    weights = load_file(tmp_path / "model.safetensors")
    names = {parameter: name for name, parameter in model.base_model.named_parameters(model.base_model_prefix)}
    for parameter in (model.get_input_embeddings().weight, next(spec.get_layers(model)[-1].parameters())):
        remaining = {name: weight for name, weight in weights.items() if name != names[parameter]}
        save_file(remaining, tmp_path / "model.safetensors", metadata={"format": "pt"})
        with pytest.raises(UserError, match="lacks encoder weights"):
            load_model(auto_class, str(tmp_path))


@for_each_model_type
@pytest.mark.parametrize(("hidden", "attention"), [(0.0, 0.0), (0.5, 0.0), (0.0, 0.5)])
def test_set_dropout_separates_hidden_from_attention_dropout(
    model_type, hidden, attention, tokenizer, batch, monkeypatch
):
    model, probabilities = build_model(model_type, tokenizer, AutoModel), {3: set(), 4: set()}

    def record_dropout(inputs, p=0.5, training=True, inplace=False):
        probabilities[inputs.ndim].add(p)  # Hidden states have 3 dimensions, and attention weights 4.
        return inputs

    model.set_attn_implementation("eager")
    set_dropout(model, hidden, attention)
    monkeypatch.setattr(nn.functional, "dropout", record_dropout)
    model.train()(input_ids=batch.input_ids)
    assert probabilities == {3: {hidden}, 4: {attention}}


@for_each_model_type
def test_muon_gets_exactly_the_layer_matrices(model_type, tokenizer):
    model = build_model(model_type, tokenizer)
    settings = PretrainSettings({"swa": ["corpus"]}, start_from="model", steps=1, optimizer="muon")
    settings = resolve_pretrain_settings(settings, [1000], len(tokenizer), CPU, 1, model.config)
    _, muon = create_optimizers(MaskedLanguageModeling(model), settings)
    layers = get_architecture(model_type).get_layers(model)
    expected = {module.weight for module in layers.modules() if isinstance(module, nn.Linear)}
    assert {parameter for group in muon.param_groups for parameter in group["params"]} == expected


@for_each_model_type
def test_weight_name_predicates_find_exactly_the_vocabulary_weights(model_type, tokenizer):
    model, spec = build_model(model_type, tokenizer), get_architecture(model_type)
    weights = model.state_dict(keep_vars=True)
    assert [weights[name] for name in filter(spec.is_token_embedding, weights)] == [model.get_input_embeddings().weight]
    expected = {name for name, weight in weights.items() if len(weight) == len(tokenizer)}
    assert set(filter(spec.may_index_vocabulary, weights)) == expected


@for_each_model_type
def test_lora_targets_linear_modules_in_every_layer(model_type, tokenizer):
    model, spec = build_model(model_type, tokenizer), get_architecture(model_type)
    targets = {module for name, module in model.named_modules() if re.fullmatch(spec.lora_target_modules, name)}
    assert all(isinstance(module, nn.Linear) for module in targets)
    assert all(targets.intersection(layer.modules()) for layer in spec.get_layers(model))


@for_each_model_type
def test_adapters_receive_gradients_or_are_rejected(model_type, tokenizer, batch):
    model = build_model(model_type, tokenizer)
    try:
        adapters = AdapterStack(model, 1, "houlsby", reduction=4)
    except UserError as error:
        assert "try lora" in str(error)
    else:
        model(input_ids=batch.input_ids, labels=build_labels(batch)).loss.backward()
        assert all(parameter.grad is not None for parameter in adapters.parameters())


@for_each_model_type
def test_linear_init_reproduces_the_token_classifier_or_is_rejected(model_type, tokenizer):
    model = build_model(model_type, tokenizer, AutoModelForSequenceClassification, num_labels=3)
    spec, token_logits = get_architecture(model_type), np.eye(3)[np.arange(len(tokenizer)) % 3] - 1 / 3
    modules = dict.fromkeys([*model.base_model.modules(), *model.modules()])
    head_layers = [module for module in modules if isinstance(module, nn.Linear)][-2:]
    if not spec.supports_linear_init:
        with pytest.raises(UserError, match=f"vote_start does not support {model_type}"):
            spec.init_linear_classifier(model, token_logits, head_layers)
        with pytest.raises(UserError, match=f"even_attention does not support {model_type}"):
            spec.init_uniform_attention(model)
        return
    spec.init_linear_classifier(model, token_logits, head_layers)
    input_ids = 30 + 3 * torch.arange(SEQUENCE_LENGTH) + torch.arange(3).unsqueeze(1)
    input_ids[:, 0] = 30  # The first token is the same in every row, so only pooling can separate the classes.
    assert model(input_ids=input_ids).logits.argmax(1).tolist() == [0, 1, 2]


@for_each_model_type
def test_optimized_model_ignores_padding(model_type, tokenizer, batch):
    reference = perturb_weights(build_model(model_type, tokenizer, AutoModel))
    optimized = optimize_model(copy.deepcopy(reference))
    attention_mask = torch.arange(SEQUENCE_LENGTH) < torch.tensor([[9], [24], [17]])
    actual = optimized(input_ids=batch.target_ids * attention_mask, attention_mask=attention_mask).last_hidden_state
    expected = reference(input_ids=batch.target_ids[:1, :9]).last_hidden_state
    torch.testing.assert_close(actual[:1, :9], expected, atol=1e-5, rtol=1e-4)


@for_each_model_type
def test_mlm_matches_stock_loss_and_gradients(model_type, tokenizer, batch):
    reference = perturb_weights(build_model(model_type, tokenizer))
    optimized = MaskedLanguageModeling(optimize_model(copy.deepcopy(reference)))
    expected = reference(input_ids=batch.input_ids, labels=build_labels(batch)).loss
    actual = optimized(batch)[0].mean()
    torch.testing.assert_close(actual, expected)
    (actual + expected).backward()
    assert_equal_gradients(optimized, reference)


@pytest.mark.parametrize("model_type", RTD_TYPES)
def test_rtd_matches_reference_loss_metrics_and_gradients(model_type, tokenizer, batch):
    config = build_encoder_config(f"{model_type}-tiny", tokenizer, SEQUENCE_LENGTH)
    generator_config = build_generator_config(f"{model_type}-tiny", tokenizer, SEQUENCE_LENGTH)
    generator, discriminator = AutoModelForMaskedLM.from_config(generator_config), AutoModel.from_config(config)
    discriminator.pooler = None
    reference = ReplacedTokenDetection(generator, discriminator, ElectraDiscriminatorPredictions(config))
    rows, positions = torch.arange(3).unsqueeze(1), batch.masked_positions
    # Some samples then equal the target, and must be labeled as original.
    perturb_weights(reference).predictor.get_output_embeddings().bias.data[batch.target_ids[0, positions[0, 0]]] = 30
    optimized = copy.deepcopy(reference)
    optimize_model(optimized.predictor), optimize_model(optimized.discriminator)

    output = reference.predictor(input_ids=batch.input_ids, labels=build_labels(batch))
    input_ids = batch.target_ids.clone()
    input_ids[rows, positions] = sample_categorical(
        output.logits[rows, positions].softmax(-1), batch.generator_uniforms
    )
    labels = (input_ids != batch.target_ids).float()
    logits = reference.head(reference.discriminator(input_ids=input_ids).last_hidden_state)
    expected = output.loss + 50 * nn.functional.binary_cross_entropy_with_logits(logits, labels)

    losses, row_metrics = optimized(batch)
    torch.testing.assert_close(losses.mean(), expected)
    metrics = optimized.compute_metrics(dict(zip(optimized.METRIC_NAMES, row_metrics.sum(0).tolist(), strict=True)))
    assert 0 < labels.sum() < positions.numel()
    assert metrics["loss"] == pytest.approx(expected.item(), rel=1e-5)
    assert metrics["rtd_accuracy"] == pytest.approx(((logits > 0) == labels).float().mean().item())
    (losses.mean() + expected).backward()
    assert_equal_gradients(optimized, reference)


@pytest.mark.parametrize(
    "model_name",
    [
        *(f"{name}-tiny" for name in WARM_START_TYPES),
        "bert-mini",
        "electra-small",
        "convbert-small",
        "modernbert-small",
    ],
)
def test_warm_start_attends_to_previous_token_in_every_encoder(model_name, corpus, tokenizer, tmp_path):
    tokens = tokenize_corpus(Corpus.from_sources([corpus]), tokenizer, tmp_path)
    objective_name = "rtd" if model_name.rpartition("-")[0] in RTD_TYPES else "mlm"
    objective = load_objective_class(objective_name).create(model_name, tokenizer, 128).eval()
    apply_warm_start(objective, tokenizer, [tokens], np.ones(1), seed=0)
    input_ids = build_validation_batch([tokens.train], MaskingCollator(tokenizer, 1, 0, CPU), 1, 128).target_ids
    for encoder in objective.encoders:
        scores = compute_first_head_scores(encoder, input_ids)
        assert (scores.argmax(1) == torch.arange(128) - 1).float().mean() > 0.7


@pytest.mark.parametrize(
    ("model_type", "objective"),
    [(name, key) for name in PRETRAINABLE_TYPES for key in OBJECTIVES if key != "rtd" or name in RTD_TYPES],
)
def test_export_loads_in_stock_transformers(model_type, objective, make_pretrain_settings, tokenizer, tmp_path):
    summary = pretrain(make_pretrain_settings(model=f"{model_type}-tiny", objective=objective, steps=2), tmp_path)
    assert summary["tokens"] == 2 * 4 * 32

    stock, report = AutoModel.from_pretrained(tmp_path, output_loading_info=True)
    assert not report["missing_keys"]
    assert stock.get_input_embeddings().padding_idx == tokenizer.pad_token_id
    inputs = AutoTokenizer.from_pretrained(tmp_path)(SENTENCE, "Ndiyo", return_tensors="pt")
    assert {name: ids[0].tolist() for name, ids in inputs.items()} == dict(tokenizer(SENTENCE, "Ndiyo"))
    actual = load_model(AutoModel, str(tmp_path))[0](**inputs).last_hidden_state
    torch.testing.assert_close(actual, stock(**inputs).last_hidden_state, atol=1e-5, rtol=1e-4)

    spec, checkpoint = ARCHITECTURES[model_type], load_file(next((tmp_path / "checkpoints").iterdir()))
    embeddings = next(
        checkpoint[name] for name in checkpoint if name.startswith("model/") and spec.is_token_embedding(name)
    )
    fill_mask = pipeline("fill-mask", str(tmp_path / "generator" if objective == "rtd" else tmp_path))
    assert torch.equal(stock.get_input_embeddings().weight, embeddings)
    assert torch.equal(fill_mask.model.get_output_embeddings().weight, embeddings)
    assert len(fill_mask(SENTENCE)) == 5
    model_card = (tmp_path / "README.md").read_text()
    assert "| MLM loss | MLM accuracy |" in model_card
    assert f"| {summary['validation']['swa']['mlm_loss']:.3f} |" in model_card
    assert ("reads padding" in model_card) == (model_type == "convbert")
    assert ("fill-mask" in model_card) == (objective != "rtd")


@pytest.mark.parametrize("model_type", PRETRAINABLE_TYPES)
def test_new_config_logs_no_warning(model_type, tokenizer, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("transformers"), "propagate", True)
    logging.Logger.warning_once.cache_clear()
    build_encoder_config(f"{model_type}-tiny", tokenizer, SEQUENCE_LENGTH)
    assert not caplog.records
