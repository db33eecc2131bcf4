"""The keys and values of tokens already read. Slot p of a row holds its position p."""

from typing import NamedTuple

import torch
from torch import Tensor

from sproutlm.model.config import ModelConfig


class LayerCache(NamedTuple):
    keys: Tensor  # (B, H, slots, D)
    values: Tensor
    positions: Tensor  # (B or 1, T), of the tokens being read

    def extend(self, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
        slots = self.positions[:, None, :, None].expand_as(k)
        return self.keys.scatter_(2, slots, k.to(self.keys.dtype)), self.values.scatter_(
            2, slots, v.to(self.keys.dtype)
        )


class KVCache:
    def __init__(self, storage: Tensor) -> None:
        self.storage = storage  # (layers, 2, B, H, slots, D)

    @classmethod
    def empty(cls, config: ModelConfig, rows: int, slots: int, dtype: torch.dtype, device: torch.device) -> "KVCache":
        if device.type == "cpu":  # where attention for one query is several times faster in fp32
            dtype = torch.float32
        # Zeros, because a masked slot that held NaN would still poison the sum.
        shape = (config.n_layer, 2, rows, config.n_kv_head, slots, config.head_dim)
        return cls(torch.zeros(shape, dtype=dtype, device=device))

    def layer(self, index: int, positions: Tensor) -> LayerCache:
        return LayerCache(self.storage[index, 0], self.storage[index, 1], positions)

    def mask(self, positions: Tensor) -> Tensor:
        """(B, T, slots): each token reads the slots up to its own."""
        return torch.arange(self.storage.shape[4], device=positions.device) <= positions[..., None]

    def first(self, slots: int) -> "KVCache":
        """A view of the slots in use, so that attention skips the others."""
        return KVCache(self.storage[:, :, :, :, :slots])

    def select(self, rows: Tensor) -> "KVCache":
        return KVCache(self.storage.index_select(2, rows))
