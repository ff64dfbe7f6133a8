"""Visser et al.'s filter: keeps a line that contains one of the language's most frequent words."""

import numpy as np
import polars as pl

from cleaning.filters.base import BaseFilter
from cleaning.inputs import CleaningInputs
from lugha_core.errors import UserError
from lugha_core.text.segmentation import WORD, WORD_CHARACTER
from lugha_core.text.unspaced import find_unspaced_texts, insert_approximate_spaces


class StopWordFilter(BaseFilter):
    unit = "line"

    def __init__(self, inputs: CleaningInputs) -> None:
        trusted = inputs.sample_trusted_text()
        text = (trusted if len(trusted) else inputs.sample_input_text()).str.normalize("NFC").str.to_lowercase()
        words = insert_approximate_spaces(text).str.extract_all(WORD).explode()
        counts = words.filter(words.str.contains(r"\p{L}")).rename("word").value_counts()
        if counts.is_empty():
            raise UserError("there are no words in the trusted text")
        common = counts.sort("count", "word", descending=[True, False])["word"].head(inputs.settings.common_words)
        # This recipe does not normalize text, so both the NFC and the NFD form must match.
        alternatives = "|".join(sorted({*common, *common.str.normalize("NFD")}))
        boundary = rf"(?:^|$|[^{WORD_CHARACTER}])"
        self._pattern = rf"(?i){boundary}(?:{alternatives}){boundary}"
        # A script without spaces has no boundaries to match.
        self._pattern = "|".join([self._pattern, *common.filter(find_unspaced_texts(common))])

    def compute_drop_mask(self, rows: pl.DataFrame) -> np.ndarray:
        return ~rows["text"].str.contains(self._pattern).to_numpy()
