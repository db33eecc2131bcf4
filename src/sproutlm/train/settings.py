"""What every training stage can set, and the `runtime` section."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from sproutlm.settings import Settings, Share


class TrainSettings(Settings):
    max_iters: NonNegativeInt
    batch_size: PositiveInt
    grad_accum_steps: PositiveInt
    optimizer: Literal["muon", "adamw", "adamw8bit", "paged_adamw8bit"]
    learning_rate: PositiveFloat
    muon_lr: PositiveFloat
    muon_momentum: Share
    min_lr: NonNegativeFloat
    warmup_iters: NonNegativeInt
    schedule: Literal["linear", "cosine", "constant"]
    decay_fraction: float = Field(gt=0, le=1)
    weight_decay: NonNegativeFloat
    decay_all: bool
    beta1: Share
    beta2: Share
    grad_clip: NonNegativeFloat
    mixed_precision: Literal["auto", "bf16", "fp16", "fp32"]
    eval_interval: PositiveInt
    keep_best: bool

    @property
    def rows_per_step(self) -> int:
        return self.batch_size * self.grad_accum_steps

    @model_validator(mode="after")
    def _rate_decays(self) -> Self:
        if self.min_lr > self.learning_rate:
            raise ValueError(f"min_lr = {self.min_lr} should be at most learning_rate = {self.learning_rate}")
        return self


class RuntimeSettings(Settings):
    device: Literal["auto", "cpu", "cuda", "mps"]
    compile: Literal["auto", True, False]
    processes: PositiveInt
    checkpoint_seconds: NonNegativeFloat
    checkpoint_dir: Path
