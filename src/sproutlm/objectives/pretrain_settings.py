"""The `pretrain` section."""

from typing import Literal

from pydantic import PositiveInt

from sproutlm.train.settings import TrainSettings


class PretrainSettings(TrainSettings):
    windows: Literal["shuffled", "random"]
    val_tokens: PositiveInt
    final_val_tokens: PositiveInt
