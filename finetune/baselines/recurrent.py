"""The recurrent baselines of Fahim (2023) and Rathnayake et al. (2022). Each maps token embeddings to logits."""

import torch
from torch import Tensor, nn

from finetune.heads.pooling import AttentionPooling
from finetune.heads.recurrent import BidirectionalLstm


class LstmClassifier(nn.Module):
    def __init__(
        self, input_size: int, hidden_size: int, label_count: int, dropout: float, has_attention: bool, has_dense: bool
    ) -> None:
        super().__init__()
        self.lstm, self.dropout = nn.LSTM(input_size, hidden_size, batch_first=True), nn.Dropout(dropout)
        self.dense = nn.Sequential(nn.Linear(hidden_size, hidden_size), nn.ReLU()) if has_dense else nn.Identity()
        self.output = (AttentionPooling if has_attention else nn.Linear)(hidden_size, label_count)

    def forward(self, embeddings: Tensor, attention_mask: Tensor) -> Tensor:
        states = self.lstm(self.dropout(embeddings))[0]  # Right padding cannot affect the unpadded states.
        if isinstance(self.output, AttentionPooling):
            return self.output(self.dropout(self.dense(states)), attention_mask)
        return self.output(self.dropout(self.dense(states[torch.arange(len(states)), attention_mask.sum(1) - 1])))


class BiLstmClassifier(nn.Module):
    def __init__(self, input_size: int, hidden_size: int, label_count: int, dropout: float, length: int) -> None:
        super().__init__()
        self.lstm, self.dropout = BidirectionalLstm(input_size, hidden_size), nn.Dropout(dropout)
        self.dense, self.output = nn.Linear(2 * hidden_size, hidden_size), nn.Linear(length * hidden_size, label_count)

    def forward(self, embeddings: Tensor, attention_mask: Tensor) -> Tensor:
        states = self.lstm(self.dropout(embeddings), attention_mask)
        flat = (self.dense(states).relu() * attention_mask[:, :, None]).flatten(1)
        # Positions beyond the batch's length would be zero, so their weights are skipped.
        return nn.functional.linear(self.dropout(flat), self.output.weight[:, : flat.shape[1]], self.output.bias)


class CharacterBiLstm(nn.Module):
    def __init__(self, size: int, label_count: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList([BidirectionalLstm(size, size), BidirectionalLstm(2 * size, size)])
        self.output = nn.Linear(2 * size, label_count)

    def forward(self, states: Tensor, attention_mask: Tensor) -> Tensor:
        for layer in self.layers:
            states = layer(states, attention_mask)
        # Logits are mean-pooled over a word's characters; scaling by their count makes that a sum.
        return self.output(states) * (attention_mask.sum(1) - 2)[:, None, None]
