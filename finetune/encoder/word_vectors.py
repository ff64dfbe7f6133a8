"""A pretrained encoder as a frozen source of word vectors."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn
from transformers import AutoModel

from finetune.encoder.task_model import load_example_encoder
from finetune.inference.torch_model import compute_pooled_outputs
from finetune.settings import FinetuneSettings
from lugha_core.models.hardware import select_device
from lugha_core.models.loading import load_model
from lugha_core.tasks.example import Example


class FrozenWordEmbedder(nn.Module):
    """Each word's mean token embedding and hidden state. The last layer is specific to the pretraining objective."""

    def __init__(self, location: str, settings: FinetuneSettings) -> None:
        super().__init__()
        self.model = load_model(AutoModel, location)[0].to(select_device())
        self._encoder = load_example_encoder(location, replace(settings, pieces="mean"))
        self._precision = settings.precision or "fp32"

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        states = self.model(input_ids=input_ids, attention_mask=attention_mask, output_hidden_states=True).hidden_states
        return torch.cat([self.model.get_input_embeddings()(input_ids), states[-2]], dim=2)

    def embed_words(self, examples: Sequence[Example]) -> Tensor:
        encoded = self._encoder.encode_examples(examples)
        return compute_pooled_outputs(self, encoded, self._encoder.tokenizer.pad_token_id, self._precision)
