"""The transformer's operations, each in the form that is fastest on the device at hand."""

import math
from contextlib import AbstractContextManager, nullcontext

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

# The scores' memory grows quadratically, and beyond this context outweighs all other activations.
MAX_MATMUL_CONTEXT = 1024
_CUDA_BACKENDS = [
    SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH,
]  # fmt: skip


def pack_matrix(weight: Tensor) -> Tensor | None:
    """A copy in oneDNN's blocked layout, which a CPU reads twice as fast while generating. It cannot be trained."""
    has_kernel = torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    if has_kernel and weight.is_cpu and weight.dtype == torch.bfloat16:
        return torch.ops.mkldnn._reorder_linear_weight(weight)
    return None


def linear(x: Tensor, weight: Tensor, bias: Tensor | None, packed: Tensor | None) -> Tensor:
    if packed is not None:
        return torch.ops.mkldnn._linear_pointwise.default(x, packed, bias, "none", [], "")
    return F.linear(x, weight.to(x.dtype), None if bias is None else bias.to(x.dtype))


def rms_norm(x: Tensor, gain: Tensor | None, eps: float) -> Tensor:
    return torch.rms_norm(x, x.shape[-1:], gain, eps)


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """RoPE: turn feature i with feature i + D / 2, by an angle that grows with the position."""
    first, second = x.chunk(2, dim=-1)
    return torch.cat(((first * cos).addcmul_(second, sin, value=-1), (second * cos).addcmul_(first, sin)), dim=-1)


def dropout(x: Tensor, share: float) -> Tensor:
    if not share or x.device.type != "cpu":
        return F.dropout(x, share) if share else x
    # Drawing random numbers is most of the cost on a CPU, so each 64-bit draw decides four values.
    draws = torch.randint(-(2**62), 2**62, ((x.numel() + 3) // 4,)).view(torch.int16)[: x.numel()] & 0x3FFF
    return x * (draws.view(x.shape) >= round(share * 0x4000)) / (1 - share)


def swiglu(x: Tensor) -> Tensor:
    gate, value = x.chunk(2, dim=-1)
    return F.silu(gate) * value


def attention_kind(device: torch.device, dtype: torch.dtype, context: int, dropout_share: float) -> str:
    """A CPU's fused attention kernel is slow in bf16, and has no dropout."""
    gains = dtype == torch.bfloat16 or dropout_share > 0
    return "matmul" if device.type == "cpu" and gains and context <= MAX_MATMUL_CONTEXT else "fused"


def attention_weights(q: Tensor, k: Tensor, mask: Tensor | None) -> Tensor:
    """(B, H, queries, keys): the share of each query's attention that each key gets."""
    if mask is None:
        mask = q.new_full((q.shape[2], k.shape[2]), -math.inf).triu(1)
    return (q * q.shape[-1] ** -0.5 @ _for_each_head(k, q.shape[1]).mT + mask).softmax(dim=-1)


def attend(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, dropout_share: float) -> Tensor:
    """Attention over (B, H, T, D). `mask` is added to the scores; None is causal."""
    if k.dtype != q.dtype:  # a CPU's cache
        return attend(q.float(), k, v, mask, dropout_share).to(q.dtype)
    if attention_kind(q.device, q.dtype, k.shape[2], dropout_share) == "matmul":
        return dropout(attention_weights(q, k, mask), dropout_share) @ _for_each_head(v, q.shape[1])
    if q.device.type != "cpu":  # the memory-efficient kernel, the only fused one on a T4, takes no grouped heads
        k, v = _for_each_head(k, q.shape[1]), _for_each_head(v, q.shape[1])
    grouped = k.shape[1] != q.shape[1]
    return F.scaled_dot_product_attention(q, k, v, mask, dropout_share, is_causal=mask is None, enable_gqa=grouped)


def attention_backends(device: torch.device, has_fixed_shape: bool) -> AbstractContextManager[object]:
    """cuDNN's attention is the fastest on CUDA, but it plans anew for every shape."""
    if device.type != "cuda":
        return nullcontext()
    return sdpa_kernel(_CUDA_BACKENDS if has_fixed_shape else _CUDA_BACKENDS[1:], set_priority=True)


def _for_each_head(x: Tensor, heads: int) -> Tensor:
    return x if x.shape[1] == heads else x.repeat_interleave(heads // x.shape[1], dim=1)
