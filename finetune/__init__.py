"""Fine-tunes and evaluates encoders and baselines. Exports are lazy, so that prediction imports no training code."""

# ruff: noqa: F401
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from finetune.augment_stage import augment
    from finetune.cost import estimate_cost, estimate_labeling_seconds, measure_seed_cost, scale_seed_costs
    from finetune.deployment.stage import ExportSettings, export
    from finetune.experiment.diagnosis import DiagnosisSettings, diagnose
    from finetune.experiment.ensemble import EnsembleSettings, ensemble
    from finetune.experiment.inputs import Experiment
    from finetune.experiment.teacher_cost import log_teacher_estimate
    from finetune.experiment.teacher_runs import build_teacher_settings, hash_teachers
    from finetune.experiment.transfer import load_planning_data
    from finetune.inference.predictor import Predictor
    from finetune.registry import BASELINES
    from finetune.resolution import parse_model_modifiers, resolve_common_settings, split_model_name
    from finetune.settings import FinetuneSettings
    from finetune.stage import finetune
    from finetune.vocabulary.settings import Augmentation, AugmentSettings

_EXPORTS = {
    "augment_stage": ("augment",),
    "cost": ("estimate_cost", "estimate_labeling_seconds", "measure_seed_cost", "scale_seed_costs"),
    "deployment.stage": ("ExportSettings", "export"),
    "experiment.diagnosis": ("DiagnosisSettings", "diagnose"),
    "experiment.ensemble": ("EnsembleSettings", "ensemble"),
    "experiment.inputs": ("Experiment",),
    "experiment.teacher_cost": ("log_teacher_estimate",),
    "experiment.teacher_runs": ("build_teacher_settings", "hash_teachers"),
    "experiment.transfer": ("load_planning_data",),
    "inference.predictor": ("Predictor",),
    "registry": ("BASELINES",),
    "resolution": ("parse_model_modifiers", "resolve_common_settings", "split_model_name"),
    "settings": ("FinetuneSettings",),
    "stage": ("finetune",),
    "vocabulary.settings": ("Augmentation", "AugmentSettings"),
}
__all__ = [name for names in _EXPORTS.values() for name in names]


def __getattr__(name: str) -> Any:
    for module, names in _EXPORTS.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
