import pytest
import torch
from helpers import NER, TOPICS
from transformers import XLMRobertaConfig

from finetune import Experiment, FinetuneSettings, build_teacher_settings
from finetune.encoder.recipes import resolve_encoder_settings
from lugha_core.models.sources import EncoderProvenance


@pytest.mark.parametrize(
    ("task", "teacher_settings", "expected_head"),
    [(TOPICS, None, "attention"), (TOPICS, {"head": "standard"}, "standard"), (NER, None, "standard")],
)
def test_low_cost_classifier_pools_its_tokens(task, teacher_settings, expected_head):
    settings = build_teacher_settings(FinetuneSettings("student", task, teacher_settings=teacher_settings), "xlm-r")
    data = Experiment.prepare(FinetuneSettings("majority", task)).data
    resolved = resolve_encoder_settings(settings, data, XLMRobertaConfig(), EncoderProvenance(), torch.device("cpu"))
    assert resolved.head == expected_head
