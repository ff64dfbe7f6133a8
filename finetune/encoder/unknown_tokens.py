"""How much of a task's text an encoder's tokenizer cannot represent."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from finetune.data import TrainingData
from finetune.encoder.task_model import load_example_encoder
from finetune.inference.encoding import ExampleEncoder
from finetune.settings import FinetuneSettings
from lugha_core.errors import UserError
from lugha_core.models.sources import ModelSource
from lugha_core.runs.output_directory import read_summary
from lugha_core.runs.progress import log
from lugha_core.runs.results import NOTABLE_UNKNOWN_RATE
from lugha_core.tasks.example import Example
from lugha_core.tokenization.backend import compute_tokenization_stats

_MAX_UNKNOWN_RATE = 0.3
_LISTED_CHARACTER_COUNT = 5


def measure_unknown_rate(encoder: ExampleEncoder, examples: Sequence[Example]) -> float:
    """The fraction of the tokens that the model reads, without [CLS] and [SEP]."""
    rows = [window.input_ids[1:-1] for views in encoder.encode_examples(examples) for window in views[0]]
    return compute_tokenization_stats(rows, 0, encoder.tokenizer.unk_token_id).unknown_rate


def require_token_coverage(source: ModelSource, settings: FinetuneSettings, data: TrainingData) -> None:
    """Other encoders are exempt: as baselines, their poor coverage is a result. So is one that will get new words."""
    has_own_tokenizer = "tokenizer" in (read_summary(Path(source.location)) or {}).get("inputs", {})
    if settings.augment or not (has_own_tokenizer or source.provenance.has_warm_start):
        return
    encoder = load_example_encoder(source.location, settings)
    for name, task in zip([settings.task, *settings.also_train], data.tasks, strict=True):
        if (rate := measure_unknown_rate(encoder, task.train)) > _MAX_UNKNOWN_RATE:
            raise UserError(
                f"the tokenizer of {settings.model} maps {rate:.0%} of the training tokens of {name} to "
                f"{encoder.tokenizer.unk_token}; pretrain an encoder on text in the task's language and script"
            )
        if rate >= NOTABLE_UNKNOWN_RATE and (characters := _list_unknown_characters(encoder, task.train)):
            log.warning(
                "%s: %.1f%% of the training tokens are unknown, because the tokenizer lacks characters such as %s. "
                "If the language does not use them, the file was probably converted from the wrong encoding",
                *(name, 100 * rate, ", ".join(f"{item!r} (U+{ord(item):04X})" for item in characters)),
            )


def _list_unknown_characters(encoder: ExampleEncoder, examples: Sequence[Example]) -> list[str]:
    """The most frequent ones, in descending order."""
    tokenizer, counts = encoder.tokenizer, Counter("".join(example.text for example in examples))
    unknown = (item for item, _ in counts.most_common() if tokenizer.unk_token_id in tokenizer.encode(item))
    return list(islice(unknown, _LISTED_CHARACTER_COUNT))
