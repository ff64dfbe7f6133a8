"""Writes a trained encoder as a stock transformers directory, with its model card."""

from pathlib import Path

from lugha_core.io.atomic import add_files_atomic, write_text_atomic
from lugha_core.models.architectures import get_architecture
from lugha_core.models.loading import silence_transformers
from lugha_core.runs.output_directory import Summary
from lugha_core.runs.progress import log
from lugha_core.runs.settings import format_yaml
from lugha_core.runs.templates import render_template
from lugha_core.text.languages import get_iso_codes
from pretrain.checkpoint import CheckpointState, TrainerState
from pretrain.data.preparation import PretrainData
from pretrain.metrics import detect_overfitting
from pretrain.objectives import Objective
from pretrain.settings import ResolvedPretrainSettings


def select_exported_step(state: TrainerState, settings: ResolvedPretrainSettings) -> int:
    """The last step, unless the run overfits. The paper's recipe always uses the last step."""
    is_overfit = settings.recipe != "paper" and detect_overfitting(state.validation_history)
    return state.best_step if is_overfit else state.step


def export_encoder(
    objective: Objective,
    state: CheckpointState,
    data: PretrainData,
    settings: ResolvedPretrainSettings,
    results: Summary,
    output_directory: Path,
) -> None:
    """Save the weights of `exported_step`, and in `best/` those with the lowest validation loss, unless final."""
    try:
        language_codes = get_iso_codes(data.corpora)
    except ModuleNotFoundError as error:  # Optional metadata must not fail a finished training run.
        log.warning("The model card has no language codes, because %s is not installed", error.name)
        language_codes = []
    architecture = get_architecture(objective.encoders[-1].config.model_type)
    context = results | {"settings": settings, "language_codes": language_codes, "note": architecture.model_card_note}
    context |= {"description": objective.DESCRIPTION, "has_generator": len(objective.encoders) > 1}

    def save_model(directory: Path, step: int) -> None:
        with silence_transformers():
            objective.save(directory, data.tokenizer)
        values = context | {"step": step, "validation": dict(state.trainer_state.validation_history)[step]}
        for path in filter(Path.exists, (directory, directory / "generator")):
            data.sentence_index.save(path)
            model_card = render_template("pretrain", "model_card.md.jinja", **values, is_generator=path != directory)
            write_text_atomic(path / "README.md", model_card)

    with add_files_atomic(output_directory) as staging_directory:
        if results["exported_step"] != state.trainer_state.step:
            state.set_weights(state.best_weights)
        save_model(staging_directory, results["exported_step"])
        write_text_atomic(staging_directory / "repeat.yaml", format_yaml(results["repeat"]))
        if state.best_weights:
            state.set_weights(state.best_weights)
            save_model(staging_directory / "best", state.trainer_state.best_step)
