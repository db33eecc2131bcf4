"""The transformer's operations, each in the form that is fastest on the device at hand."""

import math
from contextlib import AbstractContextManager, nullcontext

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

# Beyond this context the scores no longer fit a CPU's cache, and their memory grows quadratically.
MAX_MATMUL_CONTEXT = 512
_CUDA_BACKENDS = [
    SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH,
]  # fmt: skip


def rms_norm(x: Tensor, gain: Tensor, eps: float) -> Tensor:
    return F.rms_norm(x, gain.shape, gain, eps)


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """RoPE: turn feature i with feature i + D / 2, by an angle that grows with the position."""
    first, second = x.chunk(2, dim=-1)
    return torch.cat((first * cos - second * sin, first * sin + second * cos), dim=-1)


def swiglu(x: Tensor) -> Tensor:
    gate, value = x.chunk(2, dim=-1)
    return F.silu(gate) * value


def attention_kind(device: torch.device, dtype: torch.dtype, context: int) -> str:
    """A CPU's bf16 matrix products outrun its fused attention kernel at short contexts."""
    return "matmul" if device.type == "cpu" and dtype == torch.bfloat16 and context <= MAX_MATMUL_CONTEXT else "fused"


def attention_weights(q: Tensor, k: Tensor, mask: Tensor | None) -> Tensor:
    """(B, H, queries, keys): the share of each query's attention that each key gets."""
    if mask is None:
        mask = q.new_full((q.shape[2], k.shape[2]), -math.inf).triu(1)
    return (q * q.shape[-1] ** -0.5 @ _for_each_head(k, q.shape[1]).mT + mask).softmax(dim=-1)


def attend(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, dropout: float) -> Tensor:
    """Attention over (B, H, T, D). `mask` is added to the scores; None is causal."""
    if mask is not None and k.dtype != q.dtype:  # a CPU's cache
        return attend(q.float(), k, v, mask.float(), dropout).to(q.dtype)
    if attention_kind(q.device, q.dtype, k.shape[2]) == "matmul":
        return F.dropout(attention_weights(q, k, mask), dropout) @ _for_each_head(v, q.shape[1])
    if q.device.type != "cpu":  # the memory-efficient kernel, the only fused one on a T4, takes no grouped heads
        k, v = _for_each_head(k, q.shape[1]), _for_each_head(v, q.shape[1])
    grouped = k.shape[1] != q.shape[1]
    return F.scaled_dot_product_attention(q, k, v, mask, dropout, is_causal=mask is None, enable_gqa=grouped)


def attention_backends(device: torch.device, has_fixed_shape: bool) -> AbstractContextManager[object]:
    """cuDNN's attention is the fastest on CUDA, but it plans anew for every shape."""
    if device.type != "cuda":
        return nullcontext()
    return sdpa_kernel(_CUDA_BACKENDS if has_fixed_shape else _CUDA_BACKENDS[1:], set_priority=True)


def _for_each_head(x: Tensor, heads: int) -> Tensor:
    return x if x.shape[1] == heads else x.repeat_interleave(heads // x.shape[1], dim=1)
