"""The entry function of `lugha finetune`."""

from functools import partial
from pathlib import Path

from finetune.experiment.distillation import run_teachers
from finetune.experiment.inputs import IGNORED_KEYS, Experiment
from finetune.experiment.model_card import write_model_card
from finetune.experiment.seed_runner import run_seeds
from finetune.experiment.seed_store import SeedStore
from finetune.experiment.teacher_runs import add_teacher_inputs, resolve_teachers
from finetune.settings import FinetuneSettings
from lugha_core.runs.output_directory import Summary, open_output_directory, read_summary
from lugha_core.runs.settings import validate_settings


def finetune(settings: FinetuneSettings, output_directory: str | Path, *, overwrite: bool = False) -> Summary:
    """Train with each seed, select its best epoch on dev, and evaluate on test once."""
    experiment = Experiment.prepare(validate_settings(settings))
    teachers = resolve_teachers(experiment.settings, experiment)
    experiment = add_teacher_inputs(experiment, teachers)
    if overwrite or not read_summary(Path(output_directory)):
        experiment.require_corpus()
    with open_output_directory(
        Path(output_directory),
        "finetune",
        experiment.settings,
        experiment.fingerprints,
        sources=experiment.sources,
        overwrite=overwrite,
        extendable_keys=["seeds"],
        ignored_keys=IGNORED_KEYS,
        revision=experiment.revision,
    ) as output:
        if output.summary:
            return output.summary
        resolved = experiment.resolve_settings(SeedStore(output.path).read_settings())
        output.save_settings(resolved)
        if teachers:  # Opening the directory already checked that stale outputs may be overwritten.
            train = partial(finetune, overwrite=True)
            data, references = run_teachers(experiment, resolved, teachers, output.path, train)
            results = run_seeds(experiment, resolved, output.path, data) | {"references": references}
        else:
            results = run_seeds(experiment, resolved, output.path)
        write_model_card(output.path / "model", results, output.path / "model")
        return output.finish(results)
