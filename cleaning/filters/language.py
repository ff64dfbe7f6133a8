"""Removes lines that are not in the target language."""

import numpy as np
import polars as pl

from cleaning.filters.base import BaseFilter
from cleaning.inputs import CleaningInputs, sample_corpus
from cleaning.language_id.identifier import LanguageIdentifier
from lugha_core.runs.progress import log

# Chunks of this size keep the arrays of their sampled lines in the CPU cache.
_CHUNK_BYTES = 400_000


class LanguageFilter(BaseFilter):
    unit = "line"

    def __init__(self, inputs: CleaningInputs) -> None:
        identifier = LanguageIdentifier.fit(inputs.sample_trusted_text(), inputs.sample_input_text())
        if identifier is None:
            log.warning("The language filter is disabled: there is too little text to train it")
            self.is_active = False
            return
        self._identifier = identifier
        for corpus in inputs.counter_examples:
            negative = LanguageIdentifier.fit(sample_corpus(corpus), pl.Series([], dtype=pl.String))
            if not negative or not identifier.add_negative_language(negative.sentences):
                log.warning("Ignoring --not %s: it is too short, or too close to the target language", corpus.train[0])

    def compute_drop_mask(self, rows: pl.DataFrame) -> np.ndarray:
        texts = rows.select("text", chunk=pl.col("text").str.len_bytes().cum_sum() // _CHUNK_BYTES)
        masks = [self._identifier.predict_mask(chunk["text"].to_list()) for chunk in texts.partition_by("chunk")]
        return ~np.concatenate(masks)
