"""Restores the raw text of word-level examples."""

from collections.abc import Sequence

from lugha_core.tasks.example import Example
from lugha_core.text.word_segmenter import SegmentedText, detokenize_words


def detokenize_examples(examples: Sequence[Example]) -> list[SegmentedText]:
    """Use the spacing that a treebank records, if it records any."""
    spaces = [["SpaceAfter=No" not in cell for cell in example.layers.get("misc", ())] for example in examples]
    has_spacing = not all(map(all, spaces))
    return [
        detokenize_words(example.words or (), row if has_spacing else None)
        for example, row in zip(examples, spaces, strict=True)
    ]
