"""Tokens per second of `--recipe paper` beside the stock Trainer.

    python benchmarks/pretraining_speed.py CORPUS OUT bert-small electra-small convbert-small [--steps N]

Each side runs in its own process, because lugha changes how the allocator behaves. A figure is the mean over the steps
after the warm-up, and includes drawing and masking the batch and the optimizer's update.
"""

import argparse
import multiprocessing
import tempfile
import time
from contextlib import nullcontext, suppress
from pathlib import Path
from unittest import mock

from lugha_core.runs.output_directory import count_usable_cores
from lugha_core.runs.workers import create_worker_pool
from pretrain import PretrainSettings, pretrain
from tokenizer_training import TokenizerSettings, train_tokenizer

SEQUENCE_LENGTH = 128


class TimingFinished(Exception):
    pass


class StepTimer:
    """Called after each step. It enters `exclusive` before it times, and stops the run when it has timed enough."""

    def __init__(self, step_count, batch_size, warmup_steps=2, exclusive=nullcontext):
        self.step_count, self.batch_size, self.warmup_steps = step_count, batch_size, warmup_steps
        self._exclusive, self._step = exclusive, 0

    def record_step(self):
        self._step += 1
        if self._step == self.warmup_steps // 2:  # The rest of the warm-up drains batches prefetched while waiting.
            self._context = self._exclusive()
            self._context.__enter__()
        if self._step == self.warmup_steps:
            self._started_at = read_clock()
        if self._step == self.warmup_steps + self.step_count:
            seconds = read_clock() - self._started_at
            self.tokens_per_second = self.step_count * self.batch_size * SEQUENCE_LENGTH / seconds
            self._context.__exit__(None, None, None)
            raise TimingFinished


def read_clock():
    import torch

    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


def time_stock(model, corpus, directory, timer, compiled=False):
    from stock_pretraining import train_stock
    from transformers import TrainerCallback

    from lugha_core.corpus.dataset import Corpus
    from lugha_core.models.loading import load_tokenizer
    from pretrain.data.token_cache import tokenize_corpus

    class TimerCallback(TrainerCallback):
        def on_step_end(self, *_, **__):
            timer.record_step()

    multiprocessing.set_start_method("fork", force=True)  # The data loader cannot start workers by loky's method.
    tokenizer = load_tokenizer(str(directory / "tokenizer"))
    tokenizer.model_max_length = SEQUENCE_LENGTH
    tokens = tokenize_corpus(Corpus.from_sources([corpus]), tokenizer, directory / "tokens")
    options = {"batch_size": timer.batch_size, "compiled": compiled, "callbacks": [TimerCallback()]}
    with tempfile.TemporaryDirectory() as scratch, suppress(TimingFinished):
        train_stock(model, tokenizer, tokens, 5e-4, Path(scratch), steps=10_000, **options)
    return timer.tokens_per_second


def time_lugha(model, corpus, directory, timer, compiled=False):
    from pretrain.train_step import TrainStep

    def run_timed_step(*arguments, run_step=TrainStep.run_step):
        gradient_norm = run_step(*arguments)
        timer.record_step()
        return gradient_norm

    options = {"batch_size": timer.batch_size, "compile": compiled, "token_cache": str(directory / "tokens")}
    settings = PretrainSettings({"text": [corpus]}, str(directory / "tokenizer"), model, recipe="paper", **options)
    patch = mock.patch.object(TrainStep, "run_step", run_timed_step)
    with tempfile.TemporaryDirectory() as scratch, patch, suppress(TimingFinished):
        pretrain(settings, scratch)
    return timer.tokens_per_second


def run_in_process(function, *arguments):
    """So that no side inherits another's memory or compiled code."""
    with create_worker_pool(1, count_usable_cores()) as pool:
        return pool.submit(function, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--steps", type=int, default=6)
    options = parser.parse_args()
    directory = options.output_directory
    train_tokenizer(TokenizerSettings({"text": [options.corpus]}, recipe="paper"), directory / "tokenizer")
    print("| Model | Stock | lugha | Ratio |\n|---|---|---|---|")
    for model in options.models:
        arguments = model, options.corpus, directory, StepTimer(options.steps, batch_size=32)
        stock, lugha = (run_in_process(side, *arguments) for side in (time_stock, time_lugha))
        print(f"| {model} | {stock:,.0f} | {lugha:,.0f} | {lugha / stock:.1f}x |", flush=True)


if __name__ == "__main__":
    main()
