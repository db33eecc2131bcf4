"""Where a model's heads look, read off a real forward pass."""

from typing import Any

import torch
from torch import Tensor

from sproutlm.model.attention import attention_weights
from sproutlm.model.transformer import Attention, Transformer


@torch.no_grad()
def attention_maps(model: Transformer, ids: list[int]) -> Tensor:
    """(layers, heads, queries, keys)."""
    maps = []

    def record(attention: Attention, inputs: tuple[Any, ...]) -> None:
        q, k, _ = attention.project(*inputs[:2])
        maps.append(attention_weights(q.float(), k.float(), None)[0].cpu())

    hooks = [module.register_forward_pre_hook(record) for module in model.modules() if isinstance(module, Attention)]
    model(torch.tensor([ids], device=model.device))
    for hook in hooks:
        hook.remove()
    return torch.stack(maps)
