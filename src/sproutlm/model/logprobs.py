"""Log-probabilities of a batch's targets, without ever holding the whole batch's logits.

The output layer is swept in chunks of tokens. The gradient of a log-probability with respect to the
logits is one-hot minus softmax, so a chunk's share of both gradients is known while its logits are at hand.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from sproutlm.model.batch import Batch
from sproutlm.model.transformer import Transformer

CHUNK_LOGITS = {"cpu": 2**20, "cuda": 2**26, "mps": 2**24}  # a CPU wants them in its cache, a GPU wants few launches
_MIN_CHUNK_TOKENS = 128
_FP16_HEADROOM = 256.0  # a sum over a chunk's tokens must stay in fp16's range


def token_log_probs(model: Transformer, batch: Batch, temperature: float = 1.0) -> Tensor:
    """(N,) in fp32, for losses that are any function of them."""
    hidden = _scored_states(model, batch)
    return _TokenLogProbs.apply(hidden, model.head, batch.targets, temperature, model.fastest(_score_chunk))


def cross_entropy(model: Transformer, batch: Batch) -> Tensor:
    """-sum(weights × log-probabilities). Knowing the weights beforehand saves a second sweep."""
    return _CrossEntropy.apply(
        _scored_states(model, batch), model.head, batch.targets, batch.weights, model.fastest(_score_chunk)
    )


def _scored_states(model: Transformer, batch: Batch) -> Tensor:
    hidden: Tensor = model(batch.tokens, batch.positions, batch.mask()).flatten(0, 1)
    return hidden if batch.scored is None else hidden.index_select(0, batch.scored)


def _score_chunk(logits: Tensor, targets: Tensor, vocab_size: int, temperature: float) -> tuple[Tensor, Tensor]:
    """The targets' log-probabilities, and softmax minus one-hot in the logits' own type."""
    scaled = logits.float() if temperature == 1 else logits.float() / temperature
    if torch.compiler.is_compiling():  # written without a scatter, so that it fuses into one kernel
        columns = torch.arange(logits.shape[1], device=logits.device)
        scaled = scaled if logits.shape[1] == vocab_size else scaled.masked_fill(columns >= vocab_size, -torch.inf)
        total = scaled.logsumexp(dim=1, keepdim=True)
        errors = (scaled - total).exp() - (columns == targets[:, None]).float()
        return (scaled.gather(1, targets[:, None]) - total)[:, 0], errors.to(logits.dtype)
    scaled[:, vocab_size:].fill_(-torch.inf)
    log_probs = scaled.log_softmax(dim=1)
    chosen = log_probs.gather(1, targets[:, None])
    return chosen[:, 0], log_probs.exp_().scatter_(1, targets[:, None], chosen.expm1()).to(logits.dtype)


Kernel = Callable[[Tensor, Tensor, int, float], tuple[Tensor, Tensor]]


def _sweep(
    hidden: Tensor, head: Tensor, targets: Tensor, temperature: float, kernel: Kernel, weights: Tensor | None
) -> list[Tensor]:
    """The log-probabilities and, given weights, the gradients of their weighted sum for `hidden` and `head`."""
    vocab_size = len(head)
    head = head.to(hidden.dtype)
    if hidden.is_cuda and vocab_size % 64:  # tensor cores are several times slower on unaligned rows
        head = F.pad(head, (0, 0, 0, -vocab_size % 64))
    size = max(_MIN_CHUNK_TOKENS, CHUNK_LOGITS[hidden.device.type] // len(head))
    chunks = [slice(start, start + size) for start in range(0, len(hidden), size)]
    if weights is None:
        return [
            torch.cat([kernel(hidden[part] @ head.T, targets[part], vocab_size, temperature)[0] for part in chunks])
        ]

    slopes = weights[:, None] / -temperature
    unit = slopes.abs().max().clamp(min=1e-30) * _FP16_HEADROOM
    weighted_hidden = (hidden * (slopes / unit)).to(hidden.dtype)
    log_probs, hidden_grad = torch.empty_like(weights), torch.empty_like(hidden)
    head_grad = torch.zeros_like(head, dtype=torch.float32)
    for part in chunks:
        log_probs[part], errors = kernel(hidden[part] @ head.T, targets[part], vocab_size, temperature)
        torch.mm(errors, head, out=hidden_grad[part])
        head_grad += errors.T @ weighted_hidden[part]
    return [log_probs, hidden_grad * slopes, head_grad[:vocab_size] * unit]


class _CrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, hidden: Tensor, head: Tensor, targets: Tensor, weights: Tensor, kernel: Kernel) -> Tensor:
        log_probs, *gradients = _sweep(hidden, head, targets, 1.0, kernel, weights if ctx.needs_input_grad[0] else None)
        ctx.save_for_backward(*gradients)
        return -(log_probs * weights).sum()

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        hidden_grad, head_grad = ctx.saved_tensors
        return hidden_grad * -upstream, head_grad * -upstream, None, None, None


class _TokenLogProbs(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, hidden: Tensor, head: Tensor, targets: Tensor, temperature: float, kernel: Kernel) -> Tensor:
        ctx.save_for_backward(hidden, head, targets)
        ctx.temperature, ctx.kernel = temperature, kernel
        return _sweep(hidden, head, targets, temperature, kernel, None)[0]

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        hidden, head, targets = ctx.saved_tensors
        _, hidden_grad, head_grad = _sweep(hidden, head, targets, ctx.temperature, ctx.kernel, upstream)
        return hidden_grad, head_grad, None, None, None
