"""Saving and loading a fine-tuned encoder."""

from dataclasses import replace
from pathlib import Path
from typing import Self

from finetune.encoder.model import EncoderWithHead
from finetune.inference.base import ModelMetadata
from finetune.inference.encoding import INFERENCE_CACHE_CHARACTERS, ExampleEncoder
from finetune.inference.torch_model import TorchTaskModel
from finetune.normalization import prepend_normalizer
from finetune.settings import FinetuneSettings
from lugha_core.errors import UserError
from lugha_core.models.adapters import hash_backbone
from lugha_core.models.hardware import configure_malloc, select_device
from lugha_core.models.loading import (
    Tokenizer,
    get_max_sequence_length,
    load_config,
    load_tokenizer,
    wrap_backend_tokenizer,
)
from lugha_core.models.sources import ModelSource
from lugha_core.tokenization.vocabulary_editing import FIRST_ADDED_ID_KEY


class EncoderTaskModel(TorchTaskModel):
    """An adapter on a frozen backbone is saved alone, with that backbone's hash in `metadata.details`."""

    network: EncoderWithHead

    def _save(self, directory: Path) -> None:
        settings = self.metadata.settings
        if self.network.is_stock and self.metadata.labels != self.metadata.outputs:
            self.network.prune_output_labels(self.metadata.labels)
            self.metadata = replace(self.metadata, outputs=self.metadata.labels)
        if settings.trains_backbone or settings.augment:
            self.network.save_stock_model(directory, self.build_stock_tokenizer())
        else:
            path = Path(settings.model).expanduser()
            settings = replace(settings, model=str(path.resolve()) if path.is_dir() else settings.model)
            self.metadata = replace(self.metadata, settings=settings, details={"backbone": self._hash_backbone()})
        self.network.save_extra_weights(directory)

    @classmethod
    def load(cls, metadata: ModelMetadata, directory: Path) -> Self:
        configure_malloc()
        location = ModelSource.resolve(metadata.settings.model).location if metadata.details else str(directory)
        network = EncoderWithHead.load(location, metadata)
        model = cls(metadata, network, load_example_encoder(location, metadata.settings))
        if metadata.details and metadata.details["backbone"] != model._hash_backbone():
            raise UserError(f"the adapter in {directory} does not fit {location}: it was trained on another backbone")
        model.example_encoder.max_cache_characters = INFERENCE_CACHE_CHARACTERS
        network.load_extra_weights(directory)
        network.to(select_device())
        return model

    def build_stock_tokenizer(self) -> Tokenizer:
        """The tokenizer with the model's normalization and maximum length, which stock pipelines take from it."""
        tokenizer = self.example_encoder.tokenizer
        backend = prepend_normalizer(tokenizer.backend_tokenizer, self.metadata.settings.normalise)
        options = {key: value for key, value in tokenizer.init_kwargs.items() if key == FIRST_ADDED_ID_KEY}
        tokenizer = wrap_backend_tokenizer(backend, tokenizer, **options)
        tokenizer.model_max_length = self.example_encoder.max_length
        return tokenizer

    def _hash_backbone(self) -> str:
        return f"{hash_backbone(self.network.model)}-{len(self.example_encoder.tokenizer)}"


def load_example_encoder(location: str, settings: FinetuneSettings) -> ExampleEncoder:
    tokenizer = load_tokenizer(location)
    return ExampleEncoder(tokenizer, get_max_sequence_length(load_config(location), tokenizer), settings)
