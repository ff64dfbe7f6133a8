"""The results table, shared by the terminal and the report."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from lugha_core.runs.output_directory import Summary
from lugha_core.runs.progress import print_table
from lugha_core.runs.units import format_count, pluralize

_SPLIT_TITLES = {"dev": "dev", "cv": "cross-validated", "test": "test", "test_unseen": "unseen test"}
NOTABLE_UNKNOWN_RATE = 0.01
INTERVAL_NOTE = (
    "Intervals are 95% over training seeds, for one pretrained encoder and one test split. "
    "They do not cover the variance of pretraining."
)


def flatten_results(summaries: Iterable[Summary]) -> list[Summary]:
    """Return one result for each model and task. A student's `references` are its teachers and its control."""
    groups = ((summary, *summary.get("other_tasks", []), *summary.get("references", [])) for summary in summaries)
    return [result for group in groups for result in group]


def build_result_table(results: list[Summary]) -> tuple[list[str], list[list[str]]]:
    """Return the header and the rows, without empty columns."""
    header = ["task", "model", "metric", *_SPLIT_TITLES.values(), "test median", "test interval", "seeds"]
    header += ["unknown tokens", "parameters", "examples per second"]
    shows_costs = any("role" in result for result in results)
    rows = [
        _format_row(result) + (format_size_and_speed(result) if shows_costs else ["", ""])
        for result in sorted(results, key=lambda result: result["task"])
    ]
    indices = [index for index in range(len(header)) if any(row[index] for row in rows)]
    return [header[index] for index in indices], [[row[index] for index in indices] for row in rows]


def format_warnings(results: list[Summary]) -> Iterator[str]:
    for result in results:
        name = f"{result['model']} on {result['task']}"
        if result["leaked_share"] and not result.get("has_sentence_index", True):
            yield f"{name} could not be checked for dev or test text in its training data, so it may score too high."
        elif result["leaked_share"]:
            yield f"{name} saw {result['leaked_share']:.0%} of the long dev or test sentences, so it scores too high."
        for split, indices in result.get("unscored_indices", {}).items():
            examples = pluralize(len(indices), f"{split} example")
            yield f"{name}: its scores and comparisons exclude {examples} whose text its encoder was trained on."
        if (unknown_rate := get_unknown_rate(result) or 0) >= NOTABLE_UNKNOWN_RATE:
            yield f"{name}: {unknown_rate:.1%} of the training split's tokens are unknown to its tokenizer."
        if result.get("is_corpus_missing"):
            yield (
                f"{name} was fine-tuned without its pretraining corpus, which has moved or changed, "
                "so it may score lower; pass --unlabelled CORPUS."
            )
        if self_training := result.get("self_training", {}):
            yield (
                f"{name} was self-trained on {self_training['texts']:,} unlabeled texts, "
                f"pseudo-labeled by itself{self_training['partner'] and ' together with '}{self_training['partner']}."
            )
        if teachers := self_training and self_training.get("teachers"):
            text_count = f"{self_training['teacher_texts']:,}"
            yield f"{name}: {' and '.join(teachers)} also labeled {text_count} of those texts."
        for seed in result.get("discarded_student_seeds", ()):
            yield f"{name}: self-training did not improve seed {seed} on dev, so it was discarded."
        if result.get("vote_start"):
            message = f"{name} used vote_start: it was initialized from a linear classifier over words"
            message += " that also learned from the teachers' labels" if result.get("vote_start_uses_teachers") else ""
            yield message + (", which fine-tuning did not improve on dev." if result.get("kept_vote_start") else ".")
        for seed in result["collapsed_seeds"]:
            yield f"{name}: seed {seed} collapsed, and the mean includes it."
    for task in dict.fromkeys(result["task"] for result in results if "test" in result.get("derived_splits", ())):
        yield f"{task} has no test split of its own, so lugha held one out."
    for task in dict.fromkeys(result["task"] for result in results if "cv" in result):
        yield (
            f"On {task}, a model with a cross-validated score is an ensemble of one model per fold; "
            "its dev and test scores, size and speed are the ensemble's."
        )
    yield from _format_transfer_notes(results)
    yield from _format_split_notes(results)


def get_unknown_rate(result: Summary) -> float | None:
    """None for a model without a tokenizer."""
    # A report's summary holds the rate itself, and only the numbers of the seeds.
    record = seed if isinstance(seed := result["seeds"][0], dict) else result
    return record.get("unknown_rate", record.get("splitting", {}).get("unknown_rate"))


def get_split_name(result: Summary) -> str:
    """A summary without `official_split` predates the removal of copies."""
    if not result["examples"]["train"]:
        return "none"
    return "official" if result.get("official_split", True) else "decontaminated"


def print_results(summaries: Iterable[Summary]) -> None:
    results = flatten_results(summaries)
    header, rows = build_result_table(results)
    print_table(header, rows)
    print(_format_split_names(results))
    for line in [*format_warnings(results), *([INTERVAL_NOTE] if "test interval" in header else [])]:
        print(line)


def format_zero_shot_mark(result: Summary) -> str:
    return " [zero-shot]" if result.get("transfer", {}).get("zero_shot") or not result["examples"]["train"] else ""


def format_size_and_speed(result: Summary) -> list[str]:
    return [format_count(result["parameters"]), f"{result['examples_per_second']:,.0f}"]


def format_mean_and_deviation(stats: dict[str, Any]) -> str:
    return f"{stats['mean']:.3f}" + ("" if stats["deviation"] is None else f" ± {stats['deviation']:.3f}")


def _format_split_names(results: list[Summary]) -> str:
    """Names the models if their training splits differ."""
    models: dict[str, dict[str, None]] = defaultdict(dict)
    for result in results:
        if (split := get_split_name(result)) != "none":
            models[split][result["model"]] = None
    parts = [f"{split} for {', '.join(names)}" if len(models) > 1 else split for split, names in sorted(models.items())]
    return f"Training split: {'; '.join(parts)}."


def _format_transfer_notes(results: list[Summary]) -> Iterator[str]:
    models = defaultdict(list)
    for result in (result for result in results if "transfer" in result):
        transfer = result["transfer"]
        source = f"{pluralize(transfer['examples'], 'example')} of {' and '.join(transfer['tasks'])}"
        if not (zero_shot := transfer["zero_shot"]):
            note = f"also trained on {source}"
        elif not zero_shot["has_target_test"]:
            note = f"zero-shot, trained on {source}. The scores are for that task: the target language has no labels"
        else:
            dev = "target" if zero_shot["has_target_dev"] else "related"
            note = (
                f"zero-shot, trained on {source} and on no labels in the target language. Dev is the {dev} language's"
            )
        models[result["task"], note].append(result["model"])
    return (f"{', '.join(names)} on {task}: {note}." for (task, note), names in models.items())


def _format_split_notes(results: list[Summary]) -> Iterator[str]:
    """One note for each task and training split, unless the split has no copies of dev or test text."""
    models = defaultdict(list)
    for result in results:
        if dropped_count := result.get("dropped_train_examples"):
            subject = "example that copies" if dropped_count == 1 else "examples that copy"
            note = f"trained without {dropped_count:,} {subject} dev or test text"
        elif get_split_name(result) == "official" and (copy_count := result["test_examples_in_train"]):
            note = f"trained on the official split, which copies {pluralize(copy_count, 'test example')}"
        else:
            continue
        models[result["task"], note].append(result["model"])
    for (task, note), names in models.items():
        is_every_model = len(names) == sum(result["task"] == task for result in results) > 1
        yield f"{'Every model' if is_every_model else ', '.join(names)} on {task}: {note}."


def _format_row(result: Summary) -> list[str]:
    metric, test = result["metric"], result["test"][result["metric"]]
    means = [format_mean_and_deviation(result[split][metric]) if split in result else "" for split in _SPLIT_TITLES]
    spread = [f"{test['median']:.3f}", "{:.3f} to {:.3f}".format(*test["interval"])] if test["interval"] else ["", ""]
    unknown_rate = "" if (rate := get_unknown_rate(result)) is None else f"{rate:.1%}"
    model = result["model"] + format_zero_shot_mark(result)
    return [result["task"], model, metric, *means, *spread, str(len(result["seeds"])), unknown_rate]
