"""Seconds per epoch, dev score and prediction speed for a tagging task, beside the stock Trainer and pipeline.

    python benchmarks/finetuning_speed.py MODEL TASK [--epochs N] [--texts N]

Both sides get lugha's batch size, rate and precision, and score dev after each epoch. Each runs in a process of
its own, because lugha changes how the allocator behaves. Only lugha's training time includes loading the model.
Both predict with lugha's fine-tuned model in float32, after loading it; the pipeline gets its best batch size.
"""

import argparse
import multiprocessing
import tempfile
import time
from pathlib import Path

from finetune import FinetuneSettings, Predictor, finetune
from lugha_core.datasets.loading import load_task_dataset
from lugha_core.evaluation.metrics import score_predictions
from lugha_core.models.sources import ModelSource
from lugha_core.runs.settings import parse_settings, read_yaml

IGNORED = -100


def train_lugha(options, output_directory):
    summary = finetune(
        FinetuneSettings(options.model, options.task, seeds=1, epochs=options.epochs, unlabelled_words=0),
        output_directory,
    )
    return summary["train_seconds"] / options.epochs, summary["dev"][summary["metric"]]["mean"]


def train_stock(options, output_directory, seed=0):
    import torch
    import transformers as stock

    torch.backends.cuda.enable_cudnn_sdp(False)  # As in lugha: it compiles a kernel for each batch shape.
    settings, task = (
        parse_settings(FinetuneSettings, read_yaml(output_directory / "config.yaml")),
        load_task_dataset(options.task),
    )
    location, labels = ModelSource.resolve(options.model).location, task.labels
    tokenizer = stock.AutoTokenizer.from_pretrained(location)

    def encode_example(example):
        row = tokenizer(list(example.words), is_split_into_words=True, truncation=True)
        words = row.word_ids()
        first_subwords = [
            word if word != previous else None for previous, word in zip([None, *words], words, strict=False)
        ]
        tags = [None if word is None else example.labels[word] for word in first_subwords]
        return {**row, "labels": [labels.index(tag) if tag in labels else IGNORED for tag in tags]}

    def compute_dev_metrics(output):
        sides = (output.label_ids, output.predictions.argmax(-1))
        rows = [zip(side, output.label_ids != IGNORED, strict=True) for side in sides]
        gold, predicted = ([[labels[index] for index in row[mask]] for row, mask in side] for side in rows)
        return {"score": score_predictions(task.task_type, gold, predicted).metrics[task.task_type.primary_metric]}

    with tempfile.TemporaryDirectory() as directory:
        arguments = stock.TrainingArguments(
            directory,
            num_train_epochs=options.epochs,
            learning_rate=settings.learning_rate,
            warmup_steps=0.1,
            weight_decay=0.01,
            per_device_train_batch_size=settings.batch_size,
            per_device_eval_batch_size=32,
            optim="adamw_torch_fused",
            bf16=settings.precision == "bf16",
            use_cpu=not torch.cuda.is_available(),
            seed=seed,
            eval_strategy="epoch",
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
        )
        trainer = stock.Trainer(
            stock.AutoModelForTokenClassification.from_pretrained(location, num_labels=len(labels)),
            arguments,
            stock.DataCollatorForTokenClassification(tokenizer),
            list(map(encode_example, task.train)),
            list(map(encode_example, task.dev)),
            compute_metrics=compute_dev_metrics,
        )
        trainer.remove_callback(stock.PrinterCallback)
        seconds = measure_seconds(trainer.train)
    return seconds / options.epochs, max(entry.get("eval_score", 0) for entry in trainer.state.log_history)


def predict_lugha(options, output_directory):
    predictor, texts = Predictor(output_directory), load_dev_texts(options)
    list(predictor.predict(["warm up"]))
    return len(texts) / measure_seconds(lambda: list(predictor.predict(texts)))


def predict_stock(options, output_directory):
    from transformers import pipeline

    tagger, texts = (
        pipeline("token-classification", str(output_directory / "model"), aggregation_strategy="simple"),
        load_dev_texts(options),
    )
    tagger("warm up")
    return max(
        len(texts) / measure_seconds(lambda size=size: tagger(texts, batch_size=size)) for size in (1, 4, 16, 64)
    )


def load_dev_texts(options):
    return [example.text for example in load_task_dataset(options.task).dev[: options.texts]]


def measure_seconds(function):
    started = time.perf_counter()
    function()
    return time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("task")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--texts", type=int, default=1_000, help="how many dev sentences to predict, at most")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as output_directory,
        multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool,
    ):
        sides = (train_lugha, train_stock, predict_lugha, predict_stock)
        lugha, stock, lugha_speed, stock_speed = (pool.apply(side, (options, Path(output_directory))) for side in sides)
    print("| | Stock | lugha | Ratio |\n|---|---|---|---|")
    print(f"| Seconds per epoch | {stock[0]:.1f} | {lugha[0]:.1f} | {stock[0] / lugha[0]:.1f}x |")
    print(f"| Dev score | {stock[1]:.3f} | {lugha[1]:.3f} | |")
    print(f"| Sentences per second | {stock_speed:,.1f} | {lugha_speed:,.1f} | {lugha_speed / stock_speed:.1f}x |")


if __name__ == "__main__":
    main()
