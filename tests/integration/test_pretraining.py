from pathlib import Path

import pytest
import torch
import yaml
from accelerate.state import AcceleratorState, PartialState
from helpers import SAMPLE, TEXT, write_file
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from lugha_core.datasets.loading import load_task_dataset
from lugha_core.errors import UserError
from lugha_core.runs.settings import parse_settings, read_yaml
from pretrain import PretrainSettings, pretrain
from pretrain.train_step import TrainStep


def test_tensorboard_logs_each_language_separately(make_pretrain_settings, tmp_path):
    texts = [example.text.upper() for example in load_task_dataset(str(SAMPLE / "topics")).train]
    other = write_file(tmp_path / "other.txt", "\n".join(texts))
    summary = pretrain(
        make_pretrain_settings(corpora={"swa": [TEXT], "big": [other]}, model="electra-tiny", temperature=100),
        tmp_path / "out",
    )
    events = EventAccumulator(str(tmp_path / "out" / "tensorboard")).Reload()
    names = ["mlm_loss", "mlm_accuracy", "rtd_loss", "rtd_accuracy", "rtd_precision", "rtd_recall"]
    expected = {
        f"{split}/{language}/{name}"
        for split in ("train", "validation")
        for language in ("swa", "big")
        for name in names
    }
    expected |= {
        f"run/{name}" for name in ("learning_rate", "gradient_norm", "tokens_per_second", "share_of_peak_flops")
    }
    assert expected <= set(events.Tags()["scalars"])
    assert events.Scalars("validation/big/mlm_loss")[-1].value == pytest.approx(
        summary["validation"]["big"]["mlm_loss"]
    )
    assert [language["tokens"] for language in summary["languages"].values()] == [12 * 30, 12 * 30]
    assert summary["languages"]["big"]["epochs"] > summary["languages"]["swa"]["epochs"]


def test_overfitting_logs_warning_and_exports_best_weights(make_pretrain_settings, tmp_path, caplog):
    summary = pretrain(
        make_pretrain_settings(steps=200, cap_mb={"swa": 0.002}, dropout=0.0, warm_start=False), tmp_path
    )
    losses = {point["step"]: point["languages"]["swa"]["mlm_loss"] for point in summary["validation_history"]}
    assert summary["overfitting_since_step"]["swa"] == summary["best_step"] == min(losses, key=losses.get) < 200
    assert "swa is overfitting" in caplog.text
    assert summary["exported_step"] == summary["best_step"]
    assert summary["validation"]["swa"]["mlm_loss"] == min(losses.values())
    checkpoint = load_file(next((tmp_path / "checkpoints").glob("*.safetensors")))
    name = "bert.embeddings.word_embeddings.weight"
    exported = load_file(tmp_path / "model.safetensors")[name]
    assert exported.equal(checkpoint[f"best/predictor.{name}"])
    assert not exported.equal(checkpoint[f"model/predictor.{name}"])


def test_timed_run_completes_schedule_and_repeats_by_steps(make_pretrain_settings, tmp_path):
    timed = pretrain(make_pretrain_settings(steps=None, minutes=0.05), tmp_path / "timed")
    learning_rates = [
        event.value
        for event in EventAccumulator(str(tmp_path / "timed/tensorboard")).Reload().Scalars("run/learning_rate")
    ]
    assert learning_rates[-1] < max(learning_rates) / 2
    assert yaml.safe_load((tmp_path / "timed/repeat.yaml").read_text()) == timed["repeat"]
    pretrain(parse_settings(PretrainSettings, read_yaml(tmp_path / "timed/repeat.yaml")), tmp_path / "again")
    assert (tmp_path / "again/model.safetensors").read_bytes() == (tmp_path / "timed/model.safetensors").read_bytes()


def test_stored_config_reuses_run_and_overwrite_removes_stale_files(make_pretrain_settings, tmp_path):
    summary = pretrain(make_pretrain_settings(model="convbert", steps=1), tmp_path / "a")
    assert pretrain(parse_settings(PretrainSettings, read_yaml(tmp_path / "a/config.yaml")), tmp_path / "a") == summary
    for name in "ab":
        pretrain(make_pretrain_settings(steps=2), tmp_path / name, overwrite=True)
    assert sorted(path.name for path in (tmp_path / "a").iterdir()) == sorted(
        path.name for path in (tmp_path / "b").iterdir()
    )
    assert (tmp_path / "a/model.safetensors").read_bytes() == (tmp_path / "b/model.safetensors").read_bytes()


def test_pretrain_rejects_tokenizer_with_high_unknown_rate(make_pretrain_settings, tmp_path):
    text = write_file(tmp_path / "a.txt", "\n\n".join(f"ሰላም ለዓለም {number}" for number in range(50)))
    with pytest.raises(UserError, match="does not cover amh"):
        pretrain(make_pretrain_settings(corpora={"amh": [text]}), tmp_path / "out")


def test_diverged_run_saves_only_finite_checkpoints(make_pretrain_settings, tmp_path):
    with pytest.raises(UserError, match="diverged"):
        pretrain(make_pretrain_settings(learning_rate=9e8, steps=300, checkpoint_minutes=1e-9), tmp_path)
    saved = [load_file(path) for path in Path(tmp_path).glob("checkpoints/*")]
    assert saved and all(tensor.isfinite().all() for tensors in saved for tensor in tensors.values())
    assert not (tmp_path / "summary.json").exists()


def test_timed_run_uses_cpu_when_accelerate_defaults_to_mps(make_pretrain_settings, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(PartialState, "default_device", torch.device("mps"))
    AcceleratorState._reset_state(reset_partial_state=True)
    try:
        assert pretrain(make_pretrain_settings(model="bert", steps=None, minutes=0.01), tmp_path)["steps"] > 0
        assert PartialState().device.type == "cpu"
    finally:
        AcceleratorState._reset_state(reset_partial_state=True)


def test_pretrain_rejects_resuming_when_every_checkpoint_is_corrupt(make_pretrain_settings, tmp_path):
    settings = make_pretrain_settings(steps=1, warm_start=False)
    pretrain(settings, tmp_path)
    (tmp_path / "summary.json").unlink()
    (checkpoint,) = (tmp_path / "checkpoints").iterdir()
    checkpoint.write_bytes(checkpoint.read_bytes()[:-99])
    with pytest.raises(UserError, match=r"every checkpoint in .* is corrupt"):
        pretrain(settings, tmp_path)
    checkpoint.unlink()
    assert pretrain(settings, tmp_path)["resumed_from_step"] == 0


def test_half_precision_is_applied_and_approximates_float32(make_pretrain_settings, tmp_path, monkeypatch):
    dtypes, losses, original_init = [], [], TrainStep.__init__

    def init_with_hook(self, settings, accelerator, objective, optimizers):
        original_init(self, settings, accelerator, objective, optimizers)
        objective.head.dense.register_forward_hook(lambda _module, _inputs, output: dtypes.append(output.dtype))

    monkeypatch.setattr(TrainStep, "__init__", init_with_hook)
    for precision, dtype in {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}.items():
        dtypes.clear()
        summary = pretrain(
            make_pretrain_settings(precision=precision, steps=3, model="convbert-tiny"), tmp_path / precision
        )
        assert set(dtypes) == {dtype}
        losses.append(summary["validation"]["swa"]["mlm_loss"])
    assert losses[1:] == pytest.approx([losses[0]] * 2, abs=0.1)
