"""Muon: momentum, then replace each matrix's update by the nearest orthogonal matrix (Jordan et al., 2024)."""

import math
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor


def orthogonalise(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """Push the singular values of (count, rows, columns >= rows) towards 1 by five Newton-Schulz steps."""
    x = (matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-12)).to(dtype)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.7750, alpha=2.0315), x, beta=3.4445)
    return x


class Muon(torch.optim.Optimizer):
    """Unlike torch's own, it orthogonalises all matrices of a shape as one batch, and can be captured."""

    def __init__(
        self, matrices: list[Tensor], lr: Tensor | float, momentum: float, weight_decay: float, dtype: torch.dtype
    ) -> None:
        by_shape = defaultdict(list)
        for matrix in matrices:
            by_shape[matrix.shape].append(matrix)
        super().__init__([{"params": group} for group in by_shape.values()], {"lr": lr, "weight_decay": weight_decay})
        self._momentum, self._dtype = momentum, dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            matrices, rate = group["params"], group["lr"]
            gradients = torch.stack([matrix.grad for matrix in matrices])
            state = self.state[matrices[0]]
            if not state:
                state["momentum"] = torch.zeros_like(gradients)
            nesterov = gradients.lerp_(state["momentum"].lerp_(gradients, 1 - self._momentum), self._momentum)
            rows, columns = matrices[0].shape
            if rows > columns:
                updates = orthogonalise(nesterov.mT, self._dtype).mT.float() * (rate * math.sqrt(rows / columns))
            else:
                updates = orthogonalise(nesterov, self._dtype).float() * rate
            if group["weight_decay"]:
                torch._foreach_mul_(matrices, 1 - rate * group["weight_decay"])
            torch._foreach_sub_(matrices, updates.contiguous().unbind())
