"""Mention replacement and input masking, which make a model learn contexts rather than a list of words."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch

from finetune.inference.encoding import FinetuneBatch
from finetune.inference.torch_model import find_separators
from lugha_core.tasks.example import Example
from lugha_core.tasks.token_classification import extract_spans


def replace_mentions(examples: Sequence[Example], probability: float, rng: np.random.Generator) -> list[Example]:
    """Replace each entity, with `probability`, by another of its type from the same examples."""
    distinct = defaultdict(set)
    for example in examples:
        for start, end, entity_type in extract_spans(example.labels):
            distinct[entity_type].add(((example.words or ())[start:end], example.labels[start:end]))
    mentions = {entity_type: sorted(items) for entity_type, items in distinct.items()}

    def augment_example(example: Example) -> Example:
        words, labels = list(example.words or ()), list(example.labels)
        for start, end, entity_type in reversed(list(extract_spans(example.labels))):
            if rng.random() < probability:
                words[start:end], labels[start:end] = mentions[entity_type][rng.integers(len(mentions[entity_type]))]
        return Example.from_words(words, labels)

    return [augment_example(example) for example in examples]


def find_text_tokens(batch: FinetuneBatch) -> torch.Tensor:
    """A mask without the padding, the first token and the separators."""
    is_text = batch.attention_mask & ~find_separators(batch.input_ids, batch.attention_mask)
    is_text[:, 0].fill_(False)
    return is_text


def mask_input_tokens(batch: FinetuneBatch, probability: float, mask_token_id: int) -> FinetuneBatch:
    maskable = find_text_tokens(batch)
    selected = (torch.rand(maskable.shape, device=maskable.device) < probability) & maskable
    return batch._replace(input_ids=batch.input_ids.masked_fill(selected, mask_token_id))
