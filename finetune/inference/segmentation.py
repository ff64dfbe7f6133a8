"""The word segmenter that a word-level model learns from its training split and stores."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from lugha_core.tasks.detokenization import detokenize_examples
from lugha_core.tasks.example import Example
from lugha_core.text.word_segmenter import SEGMENTER_FILE, WordSegmenter


def fit_segmenter(train: Sequence[Example], has_trees: bool = False) -> WordSegmenter:
    """A parser's segmenter finds a treebank's surface tokens, and knows the words of its multiword tokens."""
    if not has_trees:
        return WordSegmenter.fit(detokenize_examples(train))
    sentences = []
    counts: dict[str, Counter[tuple[str, ...]]] = defaultdict(Counter)
    for example in train:
        forms, misc, expansions = zip(*list_surface_tokens(example), strict=True)
        sentences.append(Example.from_words(forms, (), layers={"misc": misc}))
        for form, words in zip(forms, expansions, strict=True):
            counts[form.lower()][tuple(map(str.lower, words))] += 1
    most_common = {form: list(counter.most_common(1)[0][0]) for form, counter in counts.items()}
    multiword_tokens = {form: words for form, words in most_common.items() if len(words) > 1 and all(words)}
    return replace(WordSegmenter.fit(detokenize_examples(sentences)), multiword_tokens=multiword_tokens)


def list_surface_tokens(example: Example) -> Iterator[tuple[str, str, tuple[str, ...]]]:
    """Yield each token's form, MISC cell and syntactic words."""
    words, index = example.words or (), 0
    while index < len(words):
        end, form, misc = index + 1, words[index], example.layers["misc"][index]
        if line := example.layers["multiword"][index]:
            id_range, form, *_, misc = unicodedata.normalize("NFC", line).split("\t")
            end = max(end, int(id_range.partition("-")[2]))
        yield form, misc, words[index:end]
        index = end


def load_segmenter(model_directory: Path) -> WordSegmenter:
    """A model without a segmenter gets the default rule."""
    return WordSegmenter.load(path) if (path := find_segmenter_file(model_directory)) else WordSegmenter()


def find_segmenter_file(model_directory: Path) -> Path | None:
    """An ensemble uses the first of its members' segmenters."""
    paths = [model_directory / SEGMENTER_FILE, *sorted(model_directory.glob(f"members/**/{SEGMENTER_FILE}"))]
    return next(filter(Path.is_file, paths), None)
