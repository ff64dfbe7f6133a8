"""Dynamic masking."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from lugha_core.models.loading import Tokenizer


class PretrainBatch(NamedTuple):
    """Rows have no padding and equally many masked positions, so shapes are static."""

    target_ids: Tensor
    input_ids: Tensor
    masked_positions: Tensor
    generator_uniforms: Tensor
    """One uniform random number per masked position, with which a generator samples."""
    negative_sampling_offset: Tensor
    """One uniform random number, repeated in every row, for the sampled softmax."""
    language_ids: Tensor

    def select_rows(self, rows: slice) -> "PretrainBatch":
        return PretrainBatch(*(tensor[rows] for tensor in self))


class MaskingCollator:
    def __init__(
        self, tokenizer: Tokenizer, mask_fraction: float, random_fraction: float, device: torch.device
    ) -> None:
        """These fractions of the selected positions become the mask token and a random token; the rest are kept."""
        self._mask_fraction, self._random_fraction = mask_fraction, random_fraction
        regular_ids = np.setdiff1d(np.arange(len(tokenizer)), tokenizer.all_special_ids)
        self._regular_ids = torch.from_numpy(regular_ids).to(device)
        self._special_ids = tokenizer.cls_token_id, tokenizer.sep_token_id, tokenizer.mask_token_id
        self.device, self._rng = device, torch.Generator(device)

    def __call__(
        self, windows: Tensor, language_ids: Tensor, mask_probability: float, seeds: Sequence[int]
    ) -> PretrainBatch:
        self._rng.manual_seed(int(np.random.SeedSequence(seeds).generate_state(1, np.uint64)[0]))
        cls_id, sep_id, mask_id = self._special_ids
        target_ids = pad(pad(windows, (1, 0), value=cls_id), (0, 1), value=sep_id)
        sort_keys = self._sample_uniforms(*windows.shape) + (windows == sep_id)
        masked_count = max(1, round(mask_probability * windows.shape[1]))
        positions = 1 + sort_keys.topk(masked_count, largest=False).indices.sort().values
        corruption_uniforms, generator_uniforms = self._sample_uniforms(2, *positions.shape)
        indices = torch.randint(len(self._regular_ids), positions.shape, generator=self._rng, device=self.device)
        is_corrupted = corruption_uniforms < self._mask_fraction + self._random_fraction
        replacements = torch.where(is_corrupted, self._regular_ids[indices], target_ids.gather(1, positions))
        replacements = replacements.masked_fill(corruption_uniforms < self._mask_fraction, mask_id)
        input_ids = target_ids.scatter(1, positions, replacements)
        offset = self._sample_uniforms(1).repeat(len(windows))  # A compiled step is specialized to the strides.
        return PretrainBatch(target_ids, input_ids, positions, generator_uniforms, offset, language_ids)

    def _sample_uniforms(self, *shape: int) -> Tensor:
        return torch.rand(shape, generator=self._rng, device=self.device)
