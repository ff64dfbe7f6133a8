"""A recurrent layer over padded batches."""

import torch
from torch import Tensor, nn


class BidirectionalLstm(nn.Module):
    """The backward pass starts at each row's last unpadded position. Packed sequences would lose the fused kernel."""

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__()
        self.onward, self.back = (nn.LSTM(input_size, hidden_size, batch_first=True) for _ in range(2))

    def forward(self, inputs: Tensor, attention_mask: Tensor) -> Tensor:
        positions = torch.arange(inputs.shape[1], device=inputs.device)
        reversal = torch.where(attention_mask, attention_mask.sum(1, keepdim=True) - 1 - positions, positions)[
            :, :, None
        ]
        states = self.back(inputs.gather(1, reversal.expand_as(inputs)))[0]
        return torch.cat([self.onward(inputs)[0], states.gather(1, reversal.expand_as(states))], dim=2)
