"""Entity F1 of a tagger in `lugha predict`, and in stock `transformers.pipeline` under each aggregation strategy.

python benchmarks/stock_pipeline.py MODEL TASK [--split dev] [--limit N] [--detokenize]

Both read the same strings. An entity is correct if its type and its character offsets match the gold entity's.
"""

import argparse
from pathlib import Path

import torch
from transformers import pipeline

from finetune import Predictor
from lugha_core.datasets.loading import load_task_dataset
from lugha_core.tasks.detokenization import detokenize_examples
from lugha_core.tasks.token_classification import extract_spans
from lugha_core.text.word_segmenter import detokenize_words

STRATEGIES = ("simple", "first", "average", "max")


def build_raw_split(examples, detokenize):
    """Return the texts, and the gold entities as (text index, start, end, type)."""
    spaced = (detokenize_words(example.words, [True] * len(example.words)) for example in examples)
    segmented = detokenize_examples(examples) if detokenize else list(spaced)
    gold = {
        (index, offsets[start][0], offsets[end - 1][1], label)
        for index, (example, (_, offsets)) in enumerate(zip(examples, segmented, strict=True))
        for start, end, label in extract_spans(example.labels)
    }
    return [text for text, _ in segmented], gold


def compute_f1(gold, texts, results, label_key="label"):
    """`results` has a list of entities for each text. SentencePiece offsets may include the preceding space."""
    predicted = {
        (index, entity["end"] - len(text[entity["start"] : entity["end"]].lstrip()), entity["end"], entity[label_key])
        for index, (text, entities) in enumerate(zip(texts, results, strict=True))
        for entity in entities
    }
    return 2 * len(gold & predicted) / (len(gold) + len(predicted))


def measure_scores(model, examples, detokenize=False, strategies=STRATEGIES):
    texts, gold = build_raw_split(examples, detokenize)
    scores = {"lugha predict": compute_f1(gold, texts, [row["entities"] for row in Predictor(model).predict(texts)])}
    directory = Path(model) / "model" if (Path(model) / "model").is_dir() else model
    tagger = pipeline("token-classification", str(directory), dtype=torch.float32)
    stride = tagger.tokenizer.model_max_length // 4
    for strategy in strategies:
        results = tagger(texts, aggregation_strategy=strategy, stride=stride)
        scores[strategy] = compute_f1(gold, texts, results, "entity_group")
    return scores


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("task")
    parser.add_argument("--split", choices=("dev", "test"), default="dev")
    parser.add_argument("--limit", type=int, help="the maximum number of sentences")
    parser.add_argument("--detokenize", action="store_true", help="attach punctuation, instead of spacing all words")
    parser.add_argument("--strategies", nargs="+", choices=STRATEGIES, default=STRATEGIES)
    options = parser.parse_args()
    examples = getattr(load_task_dataset(options.task), options.split)[: options.limit]
    scores = measure_scores(options.model, examples, options.detokenize, options.strategies)
    print("| Decoder | Entity F1 | Difference (points) |\n|---|--:|--:|")
    for name, score in scores.items():
        print(f"| {name} | {score:.4f} | {100 * (score - scores['lugha predict']):+.2f} |")


if __name__ == "__main__":
    main()
