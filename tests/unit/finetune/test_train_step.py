"""Heads, losses and the fine-tuning step. With a GPU, the step runs there, as LUGHA_CUDA_GRAPHS says."""

import numpy as np
import pytest
import torch
from helpers import NER, TOPICS

from finetune import FinetuneSettings
from finetune.encoder.model import EncoderWithHead
from finetune.encoder.recipes import COMMON_DEFAULTS
from finetune.heads import TASK_HEADS
from finetune.heads.pooling import POOLING_HEADS
from finetune.inference.encoding import ExampleEncoder, FinetuneBatch, collate_windows
from finetune.inference.torch_model import run_network
from finetune.settings import TrainingSettings
from finetune.training.losses import build_loss_targets, compute_class_weights, compute_continuation_loss, compute_loss
from finetune.training.train_step import FinetuneStep
from lugha_core.datasets.loading import load_task_dataset
from lugha_core.models.architectures import build_encoder_config
from lugha_core.models.hardware import select_device
from lugha_core.models.loading import extend_tokenizer, optimize_model, set_dropout
from lugha_core.tasks.example import Example


def make_settings(**changes):
    values = {"epochs": 1, "batch_size": 5, "learning_rate": 1e-3, "dropout": 0.0, "loss": "cross-entropy"}
    values |= {"precision": "fp32", "decoding": "valid", "pieces": "mean", "max_pieces": 60, "head": "standard"}
    settings = FinetuneSettings("", "", **COMMON_DEFAULTS | values | changes)
    return settings, TrainingSettings.from_settings(settings)


def test_attention_pooling_ignores_padding():
    hidden, attention_mask = torch.tensor([[[0.0], [np.log(3)], [9.0]]]).float(), torch.tensor([[True, True, False]])
    head = POOLING_HEADS["attention"](1, 2)
    torch.nn.init.ones_(head.scorer.weight)
    assert head.compute_weights(hidden, attention_mask)[0].tolist() == pytest.approx([0.25, 0.75, 0])


@pytest.mark.parametrize(("name", "dropouts"), [("cls-mlp", [0.1]), ("multi-rate", [0.1, 0.2, 0.3, 0.4, 0.5])])
def test_cls_head_averages_one_pass_for_each_dropout_probability(name, dropouts):
    torch.manual_seed(0)
    head, passes = POOLING_HEADS[name](100, 2), []
    head.layers.register_forward_hook(lambda _, inputs, logits: passes.append((inputs[0], logits)))
    logits = head(torch.ones(400, 1, 100), None)
    assert [(inputs == 0).float().mean().item() for inputs, _ in passes] == pytest.approx(dropouts, abs=0.01)
    torch.testing.assert_close(logits, torch.stack([item for _, item in passes]).mean(0))


@pytest.mark.parametrize("head_name", ["sequence", "multilabel"])
@pytest.mark.parametrize(("loss", "expected"), [("cross-entropy", 0.2231), ("focal", 0.008926), ("mixed", 0.1589)])
def test_loss_follows_its_definition(loss, expected, head_name):
    labels, logits = (["a"], [np.log(4)]) if head_name == "multilabel" else (["a", "b"], [np.log(4), 0])
    head, (_, settings) = TASK_HEADS[head_name], make_settings(loss=loss)
    targets = build_loss_targets(head, settings, labels, [(labels, [Example("", ("a",))])])
    assert compute_loss(head, settings, torch.tensor([logits]), targets).item() == pytest.approx(expected, rel=1e-3)


def test_class_weights_balance_the_classes():
    weights = compute_class_weights(torch.tensor([1389, 922, 389]))
    assert weights.tolist() == pytest.approx([0.6479, 0.9761, 2.3136], abs=1e-4)
    assert compute_class_weights(torch.tensor([3, 0]))[1] == 0


def test_two_view_loss_matches_the_worked_example(tokenizer):
    class LogitsByLength(torch.nn.Linear):
        def forward(self, input_ids, attention_mask):
            return torch.tensor([[1.0, 0.0] if input_ids.shape[1] == 3 else [0.0, 0.5]]) + 0 * self.bias

        def get_input_embeddings(self):
            return self

    (settings, training), head = make_settings(two_view=True), TASK_HEADS["sequence"]
    encoder, examples = (
        ExampleEncoder(extend_tokenizer(tokenizer, ["zzyzzx"]), 32, settings),
        [Example("zzyzzx", ("a",))],
    )
    targets = build_loss_targets(head, training, ["a", "b"], [(["a", "b"], examples)])
    step = FinetuneStep(LogitsByLength(1, 1), head, training, encoder)
    assert step.run_step(encoder.encode_examples(examples), targets, 1, 1).item() == pytest.approx(1.7614, abs=1e-4)


@pytest.mark.parametrize("is_soft", [False, True])
def test_later_subwords_learn_the_inner_tag_of_their_word(is_soft, tokenizer):
    (settings, training), head, labels = make_settings(pieces="each"), TASK_HEADS["token"], ["O", "B-X", "I-X", "B-Y"]
    words, tags = ["qzx", "q", "xq", "zq"], ["B-X", "B-X", "O", "B-Y"]
    examples = [Example.from_words(words, tags), Example.from_words(words[:1], tags[:1])]
    soft_targets = [np.eye(4, dtype=np.float32)[list(map(labels.index, item.labels))] for item in examples] * is_soft
    targets = build_loss_targets(head, training, labels, [(labels, examples)], soft_targets)
    windows = [views[0][0] for views in ExampleEncoder(tokenizer, 24, settings).encode_examples(examples)]
    batch = FinetuneBatch(*map(torch.from_numpy, collate_windows(windows, tokenizer.pad_token_id)))
    logits = torch.zeros(batch.input_ids.numel(), 4, requires_grad=True)
    compute_continuation_loss(head, training, logits, batch, targets.select_rows(batch.target_ids)).backward()
    learned = {index: labels[row.argmin()] for index, row in enumerate(logits.grad) if row.any()}
    assert learned == {2: "I-X", 3: "I-X", 6: "O", 8: "B-Y", 12: "I-X", 13: "I-X"}


@pytest.mark.parametrize("model", ["bert-tiny", "convbert-tiny"])
@pytest.mark.parametrize(("task_path", "pieces"), [(NER, "each"), (TOPICS, "mean")], ids=["ner", "classification"])
def test_bucketed_step_matches_the_unpadded_eager_step(task_path, pieces, model, tokenizer):
    task, (settings, training) = load_task_dataset(task_path), make_settings(loss="weighted", pieces=pieces)
    head, encoder = TASK_HEADS[task.task_type.default_head], ExampleEncoder(tokenizer, 24, settings)
    encoded, targets = (
        encoder.encode_examples(task.train),
        build_loss_targets(head, training, task.labels, [(task.labels, task.train)]),
    )

    def train(uses_buckets):
        torch.manual_seed(0)
        config = build_encoder_config(model, tokenizer, 24)
        config.num_labels = len(task.labels)
        stock = optimize_model(head.auto_class.from_config(config))
        set_dropout(stock, 0, 0)
        step = FinetuneStep(
            EncoderWithHead(stock, settings, len(task.labels)).to(select_device()), head, training, encoder
        )
        step._uses_buckets = uses_buckets
        step._update = step._update if uses_buckets else step._copy_and_update
        return [step.run_step(encoded[5 * i : 5 * i + 5], targets, 9, 1 / (1 + i)).item() for i in range(6)]

    assert train(uses_buckets=True) == pytest.approx(train(uses_buckets=False), rel=2e-3)


def test_batches_of_varying_shape_do_not_use_cudnn_attention():
    def report_backend(input_ids, attention_mask):
        return torch.tensor([[torch.backends.cuda.cudnn_sdp_enabled()]])

    assert not run_network(report_backend, FinetuneBatch(torch.zeros(1, 1), None, None, None), "fp32").item()
    assert torch.backends.cuda.cudnn_sdp_enabled()
