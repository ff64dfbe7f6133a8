"""A linear-chain CRF over padded emission scores of shape (sentence, position, label).

`transitions[a, b]` scores label `b` after label `a`. Its additional last row scores the first label of a sentence.
"""

import torch
from torch import Tensor


def compute_sequence_loss(emissions: Tensor, mask: Tensor, transitions: Tensor, labels: Tensor) -> Tensor:
    """The summed negative log-likelihood. `labels` has an entry for each unmasked position."""
    previous = labels.roll(1).masked_fill((mask.cumsum(1) == 1)[mask], -1)
    gold_score = emissions[mask].gather(1, labels[:, None]).sum() + transitions[previous, labels].sum()
    return _compute_log_partition(emissions, mask, transitions) - gold_score


@torch.enable_grad()
def compute_marginals(emissions: Tensor, mask: Tensor, transitions: Tensor) -> Tensor:
    """The probability of each label at each position, which is the gradient of the log partition function."""
    emissions = emissions.detach().requires_grad_()
    return torch.autograd.grad(_compute_log_partition(emissions, mask, transitions.detach()), emissions)[0]


def _compute_log_partition(emissions: Tensor, mask: Tensor, transitions: Tensor) -> Tensor:
    """The forward algorithm, rescaled at each position so that a step is one matrix product."""
    offsets = emissions.detach().amax(2, keepdim=True)
    weights, start = transitions[:-1].exp(), transitions[-1].exp()
    forward, totals = start, []
    for factors in (emissions - offsets).exp().unbind(1):
        forward = forward * factors
        totals.append(forward.sum(1, keepdim=True))
        forward = (forward / totals[-1]) @ weights
    return ((torch.cat(totals, 1).log() + offsets[:, :, 0]) * mask).sum()
