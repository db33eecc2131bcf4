"""The keys and values of tokens already read. Slot p of a row holds its position p."""

from typing import NamedTuple

import torch
from torch import Tensor

from sproutlm.model.config import ModelConfig


class LayerCache(NamedTuple):
    keys: Tensor  # (B, H, slots, D)
    values: Tensor
    positions: Tensor  # (B or 1, T), of the tokens being read

    def extend(self, k: Tensor, v: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
        """Store `k` and `v`, and return the slots that `mask` covers. With no mask, these are the first tokens."""
        rows = torch.arange(len(k), device=k.device)[:, None]
        self.keys[rows, :, self.positions] = k.transpose(1, 2).to(self.keys.dtype)
        self.values[rows, :, self.positions] = v.transpose(1, 2).to(self.keys.dtype)
        return (k, v) if mask is None else (self.keys[:, :, : mask.shape[-1]], self.values[:, :, : mask.shape[-1]])


class KVCache(NamedTuple):
    # One tensor a layer, because the compiler would copy a whole shared one to write to a view of it.
    keys: list[Tensor]
    values: list[Tensor]

    @classmethod
    def empty(cls, config: ModelConfig, rows: int, slots: int, dtype: torch.dtype, device: torch.device) -> "KVCache":
        # Zeros, because a masked slot that held NaN would still poison the sum.
        shape = (rows, config.n_kv_head, slots, config.head_dim)
        return cls(*([torch.zeros(shape, dtype=dtype, device=device) for _ in range(config.n_layer)] for _ in range(2)))

    def layer(self, index: int, positions: Tensor) -> LayerCache:
        return LayerCache(self.keys[index], self.values[index], positions)

    def mask(self, positions: Tensor, in_use: int | None = None) -> Tensor:
        """(B, T, slots): each token reads the slots up to its own. Attention skips those past the mask's end."""
        return torch.arange(in_use or self.keys[0].shape[2], device=positions.device) <= positions[..., None]

    def select(self, rows: Tensor) -> "KVCache":
        return KVCache(*([layer.index_select(0, rows) for layer in half] for half in self))
