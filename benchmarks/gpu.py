"""GPU checks and benchmarks, with no network.

    python benchmarks/gpu.py DATA OUT [--part NAME]... [--xlm-r DIRECTORY] [--cuda-graphs] [--smoke]

DATA holds `corpora/zul` and `tasks`. Each part is sized for under six minutes, and the most important come first.
Rows are kept, so a second call continues, and OUT/table.md holds those so far. `--smoke` only tries the script, on
tiny models and on any device; its figures mean nothing.
"""

import argparse
import importlib
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace

from filelock import FileLock
from finetuning_speed import measure_seconds, train_stock
from pretraining_speed import StepTimer, run_in_process, time_lugha, time_stock

from cleaning import CleanSettings, clean
from finetune import FinetuneSettings, finetune
from lugha.runner import run
from lugha.study import Study
from lugha_core.io.atomic import read_json, write_json
from lugha_core.runs.workers import create_worker_pool
from tokenizer_training import TokenizerSettings, train_tokenizer

NER, POS = "masakhaner2/zul", "masakhapos/zul"
# The stock Trainer runs its seeds in turn, so a few give the time of many.
STOCK_SEED_COUNT = 3


def get_raw_text(options):
    return str(options.data / "corpora" / "zul" / ("mafand.txt*" if options.smoke else ""))


def prepare_corpus(options):
    """The cleaned text, and the paper's vocabulary."""
    corpus, tokenizer = str(options.directory / "corpus"), str(options.directory / "tokenizer")
    clean(CleanSettings([get_raw_text(options)], exclude=[NER, POS]), corpus)
    train_tokenizer(TokenizerSettings({"zul": [corpus]}, recipe="paper"), tokenizer)
    return corpus, tokenizer


def measure_main_job(options):
    smoke = {"pretrain": {"steps": 2}, "finetune": {"epochs": 1, "unlabelled_words": 0}} if options.smoke else {}
    study = Study({"zul": [get_raw_text(options)]}, [NER, POS], minutes=5, seeds=1, classical=False, **smoke)
    started_at = time.perf_counter()
    results = run_in_process(run, study, options.directory / "run")["results"]
    yield "lugha run: seconds", f"{time.perf_counter() - started_at:.0f}"
    for result in results:
        scores = (f"{result[split][result['metric']]['mean']:.3f}" for split in ("dev", "test"))
        yield f"lugha run: {result['task']}, dev and test", ", ".join(scores)


@contextmanager
def reserve_device(directory, job_count):
    """Wait until all jobs have compiled, then hold the device alone."""
    (directory / f"ready-{os.getpid()}").touch()
    while len(list(directory.glob("ready-*"))) < job_count and not (directory / "failed").exists():
        time.sleep(0.1)
    with FileLock(directory / "lock"):
        yield


def measure_pretraining(size, architectures, options):
    corpus, _ = prepare_corpus(options)
    batch_size, step_count, warmup_steps = (4, 2, 2) if options.smoke else (256 if size == "base" else 128, 100, 40)
    sides = {"lugha": (time_lugha, True), "stock": (time_stock, False), "stock, compiled": (time_stock, True)}
    sides["lugha, not compiled"] = time_lugha, False
    jobs = [(name, side) for name, names in architectures.items() for side in ("lugha", *names)]
    with tempfile.TemporaryDirectory() as scratch, create_worker_pool(len(jobs), 2) as pool:
        timer = StepTimer(step_count, batch_size, warmup_steps, partial(reserve_device, Path(scratch), len(jobs)))
        futures = {}
        for name, side in jobs:
            (function, compiled), model = sides[side], f"{name}-{'tiny' if options.smoke else size}"
            future = pool.submit(function, model, corpus, options.directory, timer, compiled and not options.smoke)
            future.add_done_callback(lambda future: future.exception() and Path(scratch, "failed").touch())
            futures[model, side] = future
        for (model, side), future in futures.items():
            ratio = futures[model, "lugha"].result() / future.result()
            yield f"{model}, {side}: tokens per second", f"{future.result():,.0f} (lugha {ratio:.2f}x)"


def save_random_encoder(model, directory, options):
    """Speed does not depend on the weights."""
    from transformers import AutoModel

    from lugha_core.models.architectures import build_encoder_config
    from lugha_core.models.loading import load_config, load_tokenizer, save_tokenizer

    is_new = model.startswith("bert-")
    tokenizer = load_tokenizer(prepare_corpus(options)[1] if is_new else model)
    tokenizer.model_max_length = 128 if is_new else tokenizer.model_max_length
    config = build_encoder_config(model, tokenizer, 128) if is_new else load_config(model)
    AutoModel.from_config(config).save_pretrained(directory)
    save_tokenizer(tokenizer, directory)


def time_finetuning(settings, directory):
    importlib.import_module("finetune.encoder.estimator")  # Neither side's time includes these imports.
    return measure_seconds(partial(finetune, settings, directory))


def time_stock_seeds(settings, directory, seed_count):
    importlib.import_module("transformers.trainer")
    options = SimpleNamespace(model=settings.model, task=settings.task, epochs=settings.epochs)
    return measure_seconds(lambda: [train_stock(options, directory, seed) for seed in range(seed_count)])


def measure_finetuning(model, task, seed_count, epochs, options):
    """Both sides get the same batch size, learning rate and epochs, and neither self-trains."""
    name, model = model, options.xlm_r if model == "xlm-r" else model
    model, seed_count, epochs = ("bert-tiny", 1, 1) if options.smoke else (model, seed_count, epochs)
    with tempfile.TemporaryDirectory() as scratch:
        encoder, directory = Path(scratch, "encoder"), Path(scratch, "scores")
        run_in_process(save_random_encoder, model, encoder, options)
        settings = FinetuneSettings(str(encoder), task, seeds=seed_count, epochs=epochs, unlabelled_words=0)
        seconds, timed_seeds = run_in_process(time_finetuning, settings, directory), min(seed_count, STOCK_SEED_COUNT)
        stock_seconds = run_in_process(time_stock_seeds, settings, directory, timed_seeds) * seed_count / timed_seeds
    yield (
        f"Fine-tuning {name} on {task}, {seed_count} x {epochs} epochs: seconds",
        f"{seconds:.1f} against {stock_seconds:.1f} ({stock_seconds / seconds:.1f}x)",
    )


def start_pretraining(name, options, *overrides):
    corpus, tokenizer = prepare_corpus(options)
    arguments = [f"zul={corpus}", "--tokenizer", tokenizer, "--out", options.directory / name]
    overrides = (f"token_cache={options.directory / 'tokens'}", *overrides)
    command = [sys.executable, "-m", "pretrain", *arguments, *(f"--set={item}" for item in overrides)]
    # An empty compiler cache, as on a first run.
    return subprocess.Popen(command, env=os.environ | {"TORCHINDUCTOR_CACHE_DIR": tempfile.mkdtemp()})


def wait_until(condition, process):
    while not condition():
        if process.poll() is not None:
            raise RuntimeError(f"{process.args} ended early, with status {process.returncode}")
        time.sleep(0.02)


def measure_first_step(options):
    """From the start of the process to the checkpoint after the first step, with the corpus already tokenized."""
    for compiled in (False,) if options.smoke else (False, True):
        name, started_at = f"first-step-{compiled}", time.perf_counter()
        overrides = "recipe=paper", f"compile={compiled}", "checkpoint_minutes=1e-9", *["batch_size=2"] * options.smoke
        with start_pretraining(name, options, *overrides) as process:
            wait_until((options.directory / name / "checkpoints").exists, process)
            process.kill()
        yield f"bert-small, compile={compiled}: seconds to the first step", f"{time.perf_counter() - started_at:.0f}"


def check_training(options):
    """The step's tests, and runs that must reach similar losses: eager, compiled, in fp16, and killed."""
    tests = [
        Path(__file__).parents[1] / "tests/unit" / name / "test_train_step.py" for name in ("pretrain", "finetune")
    ]
    test_process = subprocess.Popen([sys.executable, "-m", "pytest", "-q", *["--collect-only"] * options.smoke, *tests])
    common = "model=electra-tiny", "dropout=0.1", "batch_size=32", f"steps={10 if options.smoke else 1000}"
    runs = {"eager": [], "killed": ["checkpoint_minutes=0.005"]}
    runs |= {} if options.smoke else {"compiled": ["compile=true"], "fp16": ["precision=fp16", "compile=true"]}
    processes = {name: start_pretraining(name, options, *common, *overrides) for name, overrides in runs.items()}
    wait_until(lambda: any(options.directory.glob("killed/checkpoints/step-*")), processes["killed"])
    processes["killed"].kill()
    processes["killed"].wait()
    processes["killed"] = start_pretraining("killed", options, *common)
    for name, process in processes.items():
        process.wait()
        summary = read_json(options.directory / name / "summary.json")
        label = f"electra-tiny, {name}, from step {summary['resumed_from_step']}: validation loss"
        yield label, f"{summary['validation']['zul']['loss']:.3f}"
    yield "Unit tests of both steps", "failed" if test_process.wait() else "passed"


PARTS = {
    "checks": check_training,
    "run": measure_main_job,
    "small": partial(
        measure_pretraining,
        "small",
        {name: ["stock, compiled"] for name in ("electra", "convbert")}
        | {"bert": ["stock, compiled", "lugha, not compiled"]},
    ),
    "base": partial(measure_pretraining, "base", {"bert": ["stock"]}),
    "seeds": partial(measure_finetuning, "bert-small", POS, 15, 8),
    "xlm-r": partial(measure_finetuning, "xlm-r", NER, 1, 3),
    "first-step": measure_first_step,
}


def get_device_name():
    import torch

    return torch.cuda.get_device_name() if torch.cuda.is_available() else None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--part", action="append", choices=PARTS)
    parser.add_argument("--xlm-r", default="FacebookAI/xlm-roberta-base", help="its config and tokenizer suffice")
    parser.add_argument("--cuda-graphs", action="store_true", help="sets LUGHA_CUDA_GRAPHS=1; rows are kept apart")
    parser.add_argument("--smoke", action="store_true")
    options = parser.parse_args()
    os.environ |= {"LUGHA_DATA": str(options.data), "HF_HUB_OFFLINE": "1"}
    os.environ["LUGHA_CUDA_GRAPHS"] = "1" if options.cuda_graphs else ""
    if not (device := run_in_process(get_device_name)) and not options.smoke:
        parser.error("there is no GPU")
    options.directory /= "smoke" if options.smoke else "cuda-graphs" if options.cuda_graphs else ""
    options.directory.mkdir(parents=True, exist_ok=True)
    rows_path = options.directory / "rows.json"
    rows = read_json(rows_path) if rows_path.exists() else {}
    for name in options.part or PARTS:
        if name not in rows:
            rows[name] = [[*row, device or "CPU"] for row in PARTS[name](options)]
            write_json(rows_path, rows)
        lines = [("Measure", "Result", "Device"), ("---",) * 3, *(row for part in rows.values() for row in part)]
        (options.directory / "table.md").write_text("".join(f"| {' | '.join(line)} |\n" for line in lines))
    print((options.directory / "table.md").read_text())


if __name__ == "__main__":
    main()
