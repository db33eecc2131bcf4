"""Loss scaling, which keeps fp16 gradients out of the range that rounds to zero."""

import torch
from torch import Tensor

GROWTH_INTERVAL = 1000


class LossScaler:
    """One decision covers all optimizers; torch's GradScaler would let Muon step while AdamW skips."""

    def __init__(self, device: torch.device, enabled: bool) -> None:
        self.enabled = enabled
        self.scale = torch.tensor(2.0**12 if enabled else 1.0, device=device)
        self.good_steps = torch.tensor(0)

    def unscale_(self, gradient: Tensor) -> bool:
        """Return whether the step should be taken. After an overflow it is skipped, and the scale halves."""
        if not self.enabled:
            return True
        if not gradient.div_(self.scale).norm().isfinite():
            self.scale /= 2
            self.good_steps.zero_()
            return False
        self.good_steps += 1
        if self.good_steps % GROWTH_INTERVAL == 0 and self.scale < 2**24:
            self.scale *= 2
        return True
