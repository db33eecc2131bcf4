"""What the `sft`, `dpo` and `grpo` sections share."""

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from sproutlm.settings import OptionalPath
from sproutlm.tasks.settings import TaskName, TaskShare
from sproutlm.train.settings import TrainSettings


class PostSettings(TrainSettings):
    enabled: bool
    path: OptionalPath
    val_fraction: float = Field(gt=0, le=0.5)
    val_examples: PositiveInt
    tasks: dict[TaskName, TaskShare]
    replay_windows: NonNegativeInt
    replay_weight: NonNegativeFloat
