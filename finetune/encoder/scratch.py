"""The baseline without pretraining: the same head on a random encoder, with a vocabulary from the training split."""

from pathlib import Path

import torch

from finetune.baselines.vocabularies import build_affix_tokenizer, count_words
from finetune.data import TrainingData
from finetune.encoder.model import EncoderWithHead, get_auto_class
from finetune.encoder.recipes import get_attention_dropout, resolve_encoder_settings
from finetune.encoder.task_model import EncoderTaskModel
from finetune.estimator import Estimator
from finetune.inference.encoding import ExampleEncoder
from finetune.inference.torch_model import count_parameters
from finetune.settings import FinetuneSettings, TrainingSettings
from finetune.training.trainer import FinetuneTrainer
from lugha_core.models.architectures import build_encoder_config
from lugha_core.models.hardware import configure_malloc, describe_hardware, select_device
from lugha_core.models.loading import Tokenizer, optimize_model, set_dropout
from lugha_core.models.sources import EncoderProvenance

_MODEL_NAME, _SEQUENCE_LENGTH = "bert-tiny", 128


class ScratchEstimator(Estimator):
    def __init__(self, method: str, settings: FinetuneSettings, data: TrainingData) -> None:
        super().__init__(method, settings, data)
        configure_malloc()
        self._example_encoder = ExampleEncoder(_build_tokenizer(data), _SEQUENCE_LENGTH, settings)
        self._trainer = FinetuneTrainer(data, self._example_encoder)

    @classmethod
    def resolve_settings(cls, settings: FinetuneSettings, data: TrainingData) -> FinetuneSettings:
        config = build_encoder_config(_MODEL_NAME, _build_tokenizer(data), _SEQUENCE_LENGTH)
        return resolve_encoder_settings(settings, data, config, EncoderProvenance(), select_device())

    def fit(self, seed: int, log_directory: Path | None) -> EncoderTaskModel:
        torch.manual_seed(seed)
        settings, device = TrainingSettings.from_settings(self.settings), select_device()
        config = build_encoder_config(_MODEL_NAME, self._example_encoder.tokenizer, _SEQUENCE_LENGTH)
        model = optimize_model(get_auto_class(self.data.task_type, self.settings).from_config(config))
        set_dropout(model, settings.dropout, get_attention_dropout(self.settings, settings.dropout))
        network = EncoderWithHead.from_model(model, self.metadata).to(device)
        best = self._trainer.fit(network, settings, seed, log_directory)
        info = count_parameters(network) | {"hardware": describe_hardware(device, settings.precision)}
        return EncoderTaskModel(self.metadata, network, self._example_encoder, epoch=best.epoch, **info)


def _build_tokenizer(data: TrainingData) -> Tokenizer:
    return build_affix_tokenizer(count_words(example.text for example in data.train))
