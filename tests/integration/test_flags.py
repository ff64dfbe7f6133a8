import dataclasses

import pytest

from cleaning import CleanSettings
from cleaning.command import CleanFlags
from finetune import AugmentSettings, FinetuneSettings
from finetune.commands.augment import AugmentFlags
from finetune.commands.finetune import FinetuneFlags
from lugha.commands import RunFlags
from lugha.study import Study
from lugha_core.runs.flags import StageFlags
from pretrain import PretrainSettings
from pretrain.command import PretrainFlags
from tokenizer_training import CompareSettings, TokenizerSettings
from tokenizer_training.command import CompareFlags, TrainFlags


def get_field_names(dataclass):
    return {field.name for field in dataclasses.fields(dataclass)}


@pytest.mark.parametrize(
    ("flags_class", "settings_class", "command_only_flags"),
    [
        (CleanFlags, CleanSettings, set()),
        (TrainFlags, TokenizerSettings, set()),
        (CompareFlags, CompareSettings, set()),
        (PretrainFlags, PretrainSettings, set()),
        (AugmentFlags, AugmentSettings, {"use_sweep"}),
        (FinetuneFlags, FinetuneSettings, set()),
        (RunFlags, Study, {"use_slurm", "dry_run", "trial", "skip_unavailable"}),
    ],
)
def test_every_flag_names_a_setting(flags_class, settings_class, command_only_flags):
    """`build_settings` forwards flags by name, so a misspelled field would have no effect."""
    unmatched = get_field_names(flags_class) - get_field_names(StageFlags) - get_field_names(settings_class)
    assert unmatched == command_only_flags
