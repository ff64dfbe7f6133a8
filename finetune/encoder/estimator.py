"""The training phases of an encoder: fine-tuning, then optional self-training and adapter-only epochs."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from finetune.data import TrainingData
from finetune.encoder import recipes
from finetune.encoder.embedding_subset import restrict_embeddings
from finetune.encoder.frozen_layers import cache_lower_layers, freeze_lower_layers
from finetune.encoder.model import EncoderWithHead
from finetune.encoder.pseudo_labeler import PseudoLabeler
from finetune.encoder.task_model import EncoderTaskModel, load_example_encoder
from finetune.encoder.unknown_tokens import measure_unknown_rate, require_token_coverage
from finetune.estimator import Estimator
from finetune.inference.encoding import ExampleEncoder
from finetune.inference.torch_model import count_parameters
from finetune.settings import FinetuneSettings, TrainingSettings
from finetune.training.trainer import BestCheckpoint, FinetuneTrainer
from lugha_core.models.hardware import configure_malloc, describe_hardware, select_device
from lugha_core.models.loading import Tokenizer, load_config, set_dropout
from lugha_core.models.sources import ModelSource
from lugha_core.runs.output_directory import count_usable_cores
from lugha_core.runs.progress import log

if TYPE_CHECKING:
    from finetune.encoder.vote_start import VoteStart

_MAX_WORKER_COUNT, _GPU_BYTES_PER_WORKER = 8, 4 << 30


class EncoderEstimator(Estimator):
    def __init__(self, method: str, settings: FinetuneSettings, data: TrainingData) -> None:
        super().__init__(method, settings, data)
        configure_malloc()
        self._location = ModelSource.resolve(settings.model).location
        self._example_encoder = load_example_encoder(self._location, settings)
        self._vote_start = _fit_vote_start(self._example_encoder.tokenizer, data) if settings.vote_start else None
        if self._vote_start:
            max_length = self._example_encoder.max_length
            self._example_encoder = ExampleEncoder(self._vote_start.tokenizer, max_length, settings)
        self.training_settings = TrainingSettings.from_settings(settings)
        self.trainer = FinetuneTrainer(data, self._example_encoder)
        self._pseudo_labeler = PseudoLabeler(self._location, settings, data, self.trainer)

    @classmethod
    def resolve_settings(cls, settings: FinetuneSettings, data: TrainingData) -> FinetuneSettings:
        source = ModelSource.resolve(settings.model)
        settings = _apply_recipe(source, settings, data)
        require_token_coverage(source, settings, data)
        return settings

    @classmethod
    def get_worker_count(cls, settings: FinetuneSettings) -> int:
        """One small encoder does not saturate a GPU."""
        location = ModelSource.resolve(settings.model).location
        if select_device().type != "cuda" or recipes.is_wide_model(load_config(location)):
            return 1
        memory_limit = torch.cuda.mem_get_info()[0] // _GPU_BYTES_PER_WORKER
        return max(1, min(count_usable_cores(), _MAX_WORKER_COUNT, memory_limit))

    def build_network(self, seed: int) -> EncoderWithHead:
        torch.manual_seed(seed)
        network = EncoderWithHead.load(self._location, self.metadata)
        if self._vote_start:
            self._vote_start.extend_embeddings(network.model)
        network.prepare_for_training(self.settings, self._vote_start.token_logits if self._vote_start else None)
        if self.settings.frozen_layers:
            freeze_lower_layers(network, self.settings.frozen_layers)
        for metadata in self.other_metadata:
            network.add_head(self._location, metadata)
        self._set_dropout(network, self.training_settings)
        return network.to(select_device())

    def fit(self, seed: int, log_directory: Path | None) -> EncoderTaskModel:
        network, settings = self.build_network(seed), self.training_settings
        config = network.model.config
        info: dict[str, Any] = {"vote_start": bool(self.settings.vote_start)} | count_parameters(network)
        if self._vote_start and self.data.external_labels:
            info["vote_start_uses_teachers"] = self._vote_start.uses_teachers
        with (
            self._pseudo_labeler.prefetch_auxiliary_teacher(),
            restrict_embeddings(network.model, self.trainer.used_token_ids),
            cache_lower_layers(network, self.settings.frozen_layers or 0),
        ):
            start = self._calibrate_vote_start(network) if self._vote_start else None
            best = self.trainer.fit(network, settings, seed, log_directory, start)
            if self.data.unlabeled:
                pseudo_labeled, record = self._pseudo_labeler.generate_labels(network, seed)
                if not self.settings.frozen_layers:
                    network.get_input_embeddings().requires_grad_(True)  # There is now enough text for rare tokens.
                student_settings, epoch_fraction = recipes.plan_student(self.settings, self.data, config)
                pseudo_labeled = replace(pseudo_labeled, epoch_fraction=epoch_fraction)
                self._set_dropout(network, student_settings)
                before = best
                best = self.trainer.fit(network, student_settings, seed + 1, log_directory, before, pseudo_labeled)
                info["self_training"] = record | {"dev_score_before": before.dev_score, "is_kept": best != before}
            if epochs := self.settings.frozen_epochs:
                network.freeze_backbone()
                learning_rate = recipes.get_adapter_learning_rate(self.settings, config)
                frozen_settings = replace(settings, epochs=epochs, learning_rate=learning_rate)
                best = self.trainer.fit(network, frozen_settings, seed + 1, log_directory, best)
        info |= {"epoch": best.epoch, "dev_score_in_training": best.dev_score}
        info["splitting"] = self.trainer.tokenization_stats
        info["unknown_rate"] = measure_unknown_rate(self._example_encoder, self.data.split_by_head()[0].train)
        info["hardware"] = describe_hardware(select_device(), settings.precision)
        model = EncoderTaskModel(self.metadata, network, self._example_encoder, **info)
        for metadata in self.other_metadata:
            model.other_heads.append(
                EncoderTaskModel(metadata, network.other_heads[metadata.kind], self._example_encoder)
            )
        return model

    def _set_dropout(self, network: EncoderWithHead, settings: TrainingSettings) -> None:
        set_dropout(network.model, settings.dropout, recipes.get_attention_dropout(self.settings, settings.dropout))
        if module := network.sentence_module:
            module.dropout.p = settings.sentence_module_dropout

    def _calibrate_vote_start(self, network: EncoderWithHead) -> BestCheckpoint:
        """Calibrate the logits on the dev split. Fine-tuning must then beat this start by more than dev's noise."""
        from finetune.encoder.vote_start import fit_calibration

        data, settings = self.data, self.training_settings
        log_probs = self.trainer.predict_log_probs(network, settings, dev := data.tasks[0].dev)
        gold = data.task_type.encode_main_decision(dev, data.output_labels)[1]
        network.transform_logits(*fit_calibration(log_probs[gold >= 0], gold[gold >= 0]))
        return BestCheckpoint(0, self.trainer.compute_dev_score(network, settings), recipes.get_vote_margin(len(dev)))


def compute_dev_score(settings: FinetuneSettings, data: TrainingData, model: str) -> float:
    """Fine-tune `model` instead of `settings.model`, with the first seed."""
    settings = _apply_recipe(ModelSource.resolve(model), replace(settings, model=model), data)
    return EncoderEstimator("encoder", settings, data).fit(settings.first_seed, None).info["dev_score_in_training"]


def _fit_vote_start(tokenizer: Tokenizer, data: TrainingData) -> "VoteStart":
    from finetune.encoder.vote_start import fit_vote_start  # scikit-learn is slow to import.

    log.info("Fitting the linear classifier for vote_start")
    return fit_vote_start(tokenizer, data)


def _apply_recipe(source: ModelSource, settings: FinetuneSettings, data: TrainingData) -> FinetuneSettings:
    config = load_config(source.location)
    return recipes.resolve_encoder_settings(settings, data, config, source.provenance, select_device())
