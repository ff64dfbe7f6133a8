"""One update. Its shapes are static and it reads nothing back, so on a GPU it compiles and replays as a CUDA graph."""

from collections.abc import Callable
from contextlib import nullcontext

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor

from lugha_core.errors import UserError, format_error_line
from lugha_core.models.cuda_graph import GraphedFunction, uses_cuda_graphs
from lugha_core.models.hardware import autocast, copy_to_device
from lugha_core.models.optimization import WeightUpdater
from lugha_core.runs.progress import log
from pretrain.data.masking import PretrainBatch
from pretrain.objectives import Objective
from pretrain.settings import ResolvedPretrainSettings

_CLIP_NORM = 1.0
# Inductor warms a CUDA graph up, records it, and only then replays it.
_WARMUP_PASS_COUNT = 3


class TrainStep:
    def __init__(
        self,
        settings: ResolvedPretrainSettings,
        accelerator: Accelerator,
        objective: Objective,
        optimizers: list[torch.optim.Optimizer],
    ) -> None:
        self._settings, self._accelerator, self._device = settings, accelerator, accelerator.device
        self.objective, self.is_compiled = objective, False
        self._model = self._forward = accelerator.prepare_model(objective)
        parameters: list[Tensor] = [weight for weight in objective.parameters() if weight.requires_grad]
        self._updater = WeightUpdater(optimizers, parameters, settings.precision, _CLIP_NORM)
        self.scaler = self._updater.scaler
        self.metric_sums = self._create_metric_sums()
        """For each language, the sums of the objective's metrics since they were last cleared."""
        self._update: Callable[[PretrainBatch], Tensor] = self._compute_update
        # Opt-in: a graph of the whole step has not been timed against inductor's graphs.
        self._is_graphed = uses_cuda_graphs(self._device, default=False) and accelerator.num_processes == 1
        if self._is_graphed:
            self._updater.make_capturable()
            self._update = GraphedFunction(self._compute_update, self._device)

    def compile_and_warm_up(self, batch: PretrainBatch, required: bool = False, backend: str = "inductor") -> None:
        """Changes no weight. Unless compilation is `required`, its failure only costs speed."""
        self.objective.train()
        if self._settings.compile:
            log.info("Compiling the training step")
            # Inductor's own graphs overwrite the last replay's gradients, so they cannot accumulate or be reduced.
            is_one_pass = self._accelerator.num_processes == 1 and len(self._split_micro_batches(batch)) == 1
            uses_inductor_graphs = is_one_pass and self._device.type == "cuda" and not self._is_graphed
            mode = "reduce-overhead" if uses_inductor_graphs else None
            self._forward = torch.compile(self._model, backend=backend, mode=mode, dynamic=False)
        try:
            for _ in range(_WARMUP_PASS_COUNT):
                self._accumulate_gradients(batch, self._create_metric_sums())
                self.objective.zero_grad()
        except torch._dynamo.exc.TorchDynamoException as error:  # Compiling needs Triton and a C compiler.
            cause = format_error_line(error)[:200]
            if required:
                raise UserError(f"compile=true, but compilation failed ({cause}); --set compile=false") from None
            log.warning("Continuing without compilation, which is slower: %s", cause)
            self._forward = self._model
            self.objective.zero_grad()
        self.is_compiled = self._forward is not self._model

    def run_step(self, batch: PretrainBatch, step: int, learning_rate_factor: float) -> Tensor:
        """Returns the gradient norm."""
        seeds = np.random.SeedSequence([self._settings.seed, step, self._accelerator.process_index])
        torch.manual_seed(seeds.generate_state(1)[0])
        self._updater.set_learning_rate_factor(learning_rate_factor)
        return self._update(batch)

    @torch.no_grad()
    def evaluate(self, batch: PretrainBatch) -> Tensor:
        """The metric sums of this process's rows."""
        metric_sums = self._create_metric_sums()
        self.objective.eval()
        for micro_batch in self._split_micro_batches(batch):
            on_device = PretrainBatch(*(copy_to_device(tensor, self._device) for tensor in micro_batch))
            self._compute_losses(self.objective, on_device, metric_sums)
        self.objective.train()
        return metric_sums

    def _compute_update(self, batch: PretrainBatch) -> Tensor:
        self._accumulate_gradients(batch, self.metric_sums)
        return self._updater.update_weights()

    def _accumulate_gradients(self, batch: PretrainBatch, metric_sums: Tensor) -> None:
        if self._forward is not self._model:
            torch.compiler.cudagraph_mark_step_begin()
        micro_batches = self._split_micro_batches(batch)
        for micro_batch in micro_batches:
            with nullcontext() if micro_batch is micro_batches[-1] else self._accelerator.no_sync(self._model):
                losses = self._compute_losses(self._forward, micro_batch, metric_sums)
                # Every row has the same weight however the batch is divided; processes then average their gradients.
                self.scaler.scale(losses.sum() * self._accelerator.num_processes / len(batch.input_ids)).backward()

    def _compute_losses(self, forward: Callable, batch: PretrainBatch, metric_sums: Tensor) -> Tensor:
        with autocast(self._device, self._settings.precision):
            losses, row_metrics = forward(batch)
        metric_sums.index_add_(0, batch.language_ids, row_metrics.detach().double())
        return losses

    def _split_micro_batches(self, batch: PretrainBatch) -> list[PretrainBatch]:
        """This process's rows. Every row goes to exactly one process."""
        row_count, size = len(batch.input_ids), self._settings.micro_batch_size
        rank, process_count = self._accelerator.process_index, self._accelerator.num_processes
        start, end = row_count * rank // process_count, row_count * (rank + 1) // process_count
        return [batch.select_rows(slice(row, min(row + size, end))) for row in range(start, end, size)]

    def _create_metric_sums(self) -> Tensor:
        shape = len(self._settings.corpora), len(self.objective.METRIC_NAMES)
        return torch.zeros(shape, dtype=torch.float64, device=self._device)
