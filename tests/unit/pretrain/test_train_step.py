"""What makes the step fast on a GPU, as far as any machine can check it. With a GPU, the tests run there."""

import copy
import gc
import threading

import numpy as np
import pytest
import torch
from accelerate import Accelerator
from safetensors.torch import load_file
from torch._dynamo.testing import CompileCounterWithBackend
from torch.overrides import TorchFunctionMode

from lugha_core.corpus.dataset import Corpus
from lugha_core.errors import UserError
from lugha_core.models.cuda_graph import GraphedFunction
from lugha_core.models.hardware import select_device
from lugha_core.models.loading import set_dropout
from pretrain import checkpoint
from pretrain.data.dataloader import PackedDataLoader, build_validation_batch
from pretrain.data.masking import MaskingCollator, PretrainBatch
from pretrain.data.token_cache import tokenize_corpus
from pretrain.objectives import load_objective_class
from pretrain.objectives.sampled_softmax import SampledSoftmax
from pretrain.optimizers import create_optimizers
from pretrain.recipes import resolve_pretrain_settings, select_micro_batch_size
from pretrain.schedule import ProgressSchedule
from pretrain.train_step import TrainStep

DEVICE = select_device()
MODELS = ["bert-tiny", "electra-tiny", "convbert-tiny"]


@pytest.fixture
def build_step(make_pretrain_settings, corpus, tokenizer, tmp_path):
    def build(**changes):
        settings = resolve_pretrain_settings(make_pretrain_settings(**changes), [10**6], len(tokenizer), DEVICE, 1)
        torch.manual_seed(0)
        objective = load_objective_class(settings.objective).create(settings.model, tokenizer, 32).to(DEVICE)
        if 0 < settings.sampled_pieces < len(tokenizer):
            SampledSoftmax.replace_layer(objective.predictor.get_output_embeddings(), np.ones(len(tokenizer)), 64)
        for encoder in objective.encoders:
            set_dropout(encoder, settings.dropout, settings.dropout)
        tokens = tokenize_corpus(Corpus.from_sources([corpus]), tokenizer, tmp_path).train
        loader = PackedDataLoader([tokens], np.ones(1), MaskingCollator(tokenizer, 0.8, 0.1, DEVICE), 0.2, (4, 32), 0)
        loader.cache_on_device()
        optimizers = create_optimizers(objective.to(DEVICE), settings)
        return TrainStep(settings, Accelerator(), objective, optimizers), loader, optimizers

    torch.compiler.reset()
    return build


class ForbidHostReads(TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), options=None):
        name = getattr(function, "__name__", "")
        assert name not in ("item", "tolist", "numpy", "cpu", "nonzero", "__bool__", "__int__", "__float__")
        return function(*arguments, **options or {})


class CountingBackend(CompileCounterWithBackend):
    def __call__(self, graph, inputs, mode=None):
        """On a GPU, the step passes inductor's `mode`."""
        return super().__call__(graph, inputs)


def fail_to_compile(graph, inputs, **_):
    raise RuntimeError("no compiler")


@pytest.mark.parametrize("model", [*MODELS, "modernbert-tiny"])
def test_compiled_step_is_one_graph_and_matches_eager(model, build_step):
    (compiled, loader, _), (eager, *_) = (
        build_step(model=model, compile=flag, micro_batch_size=2) for flag in (True, False)
    )
    counter = CountingBackend("aot_eager")
    compiled.compile_and_warm_up(loader.get_batch(0), backend=counter)
    eager._update = eager._compute_update  # On a GPU, also without a CUDA graph.
    for index in range(4):
        norms = [step.run_step(loader.get_batch(index), index, 0.1 / (1 + index)) for step in (compiled, eager)]
        torch.testing.assert_close(*norms, rtol=1e-3, atol=0)
    assert counter.frame_count == 1 and compiled.is_compiled and not eager.is_compiled
    torch.testing.assert_close(compiled.metric_sums, eager.metric_sums, rtol=1e-3, atol=0)


def test_dropout_sampling_and_half_precision_cause_no_graph_break(build_step):
    step, loader, _ = build_step(model="electra-tiny", compile=True, sampled_pieces=64, dropout=0.1, precision="bf16")
    step.compile_and_warm_up(loader.get_batch(0), required=True, backend=(counter := CountingBackend("eager")))
    assert step.run_step(loader.get_batch(1), 1, 1).isfinite() and counter.frame_count == 1


def test_failed_optional_compilation_falls_back_to_eager(build_step, caplog):
    step, loader, _ = build_step(compile=True)
    step.compile_and_warm_up(loader.get_batch(0), backend=fail_to_compile)
    assert step.run_step(loader.get_batch(0), 0, 1) > 0 and "without compilation" in caplog.text
    assert not step.is_compiled


def test_failed_required_compilation_is_an_error(build_step):
    step, loader, _ = build_step(compile=True)
    with pytest.raises(UserError, match="compile=true"):
        step.compile_and_warm_up(loader.get_batch(0), required=True, backend=fail_to_compile)


def test_dropout_masks_depend_only_on_the_step_index(build_step):
    step, loader, _ = build_step(dropout=0.5)
    norms = [step.run_step(loader.get_batch(0), index, 0).item() for index in (0, 1, 2, 1)]
    # Not step 0, which runs eagerly: a CUDA graph draws other masks for attention.
    assert norms[3] == pytest.approx(norms[1], rel=1e-5)
    assert norms[1] != pytest.approx(norms[2], rel=1e-5)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize("model", MODELS)
def test_batch_and_step_read_nothing_back(model, precision, build_step):
    step, loader, _ = build_step(model=model, precision=precision, sampled_pieces=64)
    with ForbidHostReads():
        for index in range(2):
            step.run_step(loader.get_batch(index), index, 1)
    assert step.metric_sums[0, 0] == 2 * 4 * 6


@pytest.mark.parametrize("model", MODELS)
def test_accelerator_code_paths_need_no_values(model, build_step):
    step, loader, _ = build_step(model=model, dropout=0.1)
    objective = step.objective.to("meta")
    objective(PretrainBatch(*(tensor.to("meta") for tensor in loader.get_batch(0))))[0].sum().backward()
    assert all(weight.grad.is_meta for weight in objective.encoders[-1].parameters())


def test_overflow_changes_no_weight_and_lowers_the_loss_scale(build_step):
    step, loader, _ = build_step(precision="fp16")
    step.scaler.load_state_dict(step.scaler.state_dict() | {"scale": 2.0**40})
    before = copy.deepcopy(step.objective.state_dict())
    for index in range(3):
        assert not step.run_step(loader.get_batch(0), index, 1).isfinite()
    torch.testing.assert_close(step.objective.state_dict(), before, rtol=0, atol=0)
    assert step.scaler.get_scale() == 2.0**37
    step.scaler.update(16.0)
    step.run_step(loader.get_batch(0), 0, 1)
    after = step.objective.state_dict()
    assert all(
        after[name].isfinite().all() and not after[name].equal(before[name]) for name in after if "dense" in name
    )


def test_step_during_a_checkpoint_write_does_not_change_the_checkpoint(build_step, tmp_path, monkeypatch):
    step, loader, optimizers = build_step()
    state = checkpoint.CheckpointState(step.objective, optimizers, checkpoint.TrainerState(ProgressSchedule(9)))
    disk_is_ready, save_file = threading.Event(), checkpoint.save_file
    monkeypatch.setattr(checkpoint, "save_file", lambda *a, **b: disk_is_ready.wait(60) and save_file(*a, **b))
    before, writer = state.copy_weights(), checkpoint.AsyncCheckpointWriter(tmp_path / "saved")
    with writer:
        writer.start(state, keep_count=1)
        step.run_step(loader.get_batch(0), 0, 1)
        state.trainer_state.step = 1
        disk_is_ready.set()
    saved = load_file(tmp_path / "saved/step-000000000.safetensors")
    assert all(saved[f"model/{name}"].equal(weight) for name, weight in before.items())


@pytest.mark.parametrize(
    ("row_count", "limit", "expected"), [(128, 500, 128), (128, 100, 64), (128, 50, 32), (7, 4, 4)]
)
def test_micro_batches_fit_and_are_equal_where_possible(row_count, limit, expected):
    assert select_micro_batch_size(row_count, limit) == expected


def test_counting_backend_accepts_the_mode_that_a_gpu_passes():
    backend = CountingBackend("eager")
    assert torch.compile(lambda x: x + 1, backend=backend, mode="reduce-overhead")(torch.ones(1)) == 2
    assert backend.frame_count == 1


def test_validation_batch_from_the_host_is_evaluated(build_step, corpus, tokenizer, tmp_path):
    step, loader, _ = build_step()
    tokens = tokenize_corpus(Corpus.from_sources([corpus]), tokenizer, tmp_path).train
    batch = build_validation_batch([tokens], MaskingCollator(tokenizer, 0.8, 0.1, torch.device("cpu")), 4, 32)
    assert step.evaluate(batch)[0, 0] > 0
    assert all(tensor.is_contiguous() for tensor in (*batch, *loader.get_batch(0)))


@pytest.mark.skipif(DEVICE.type != "cuda", reason="needs a GPU")
def test_garbage_collection_is_suspended_during_a_capture():
    states = []
    function = GraphedFunction(lambda inputs: states.append(gc.isenabled()) or 2 * inputs, DEVICE)
    assert [function(torch.tensor([value])).item() for value in (1, 2, 3)] == [2, 4, 6]
    assert states == [True, False] and gc.isenabled()
