from dataclasses import fields

import msgspec
import pytest
from helpers import POS

from finetune import Experiment, FinetuneSettings
from finetune.settings import SENTENCE_MODULE_DROPOUT, TrainingSettings


def test_from_settings_copies_resolved_values(encoder):
    resolved = Experiment.prepare(FinetuneSettings(encoder, POS, batch_size=7)).resolve_settings()
    actual = TrainingSettings.from_settings(resolved)
    assert actual.batch_size == 7
    expected = vars(resolved) | {"sentence_module_dropout": SENTENCE_MODULE_DROPOUT}
    names = [field.name for field in fields(TrainingSettings)]
    assert {name: getattr(actual, name) for name in names} == {name: expected[name] for name in names}


def test_from_settings_rejects_unresolved_settings():
    with pytest.raises(msgspec.ValidationError, match="null"):
        TrainingSettings.from_settings(FinetuneSettings("mbert", POS))
