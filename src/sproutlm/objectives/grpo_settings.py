"""The `grpo` section."""

from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from sproutlm.objectives.post_settings import PostSettings
from sproutlm.settings import OptionalPath


class GrpoSettings(PostSettings):
    beta: NonNegativeFloat
    group_size: int = Field(ge=2)
    temperature: float = Field(ge=0.01)
    max_new_tokens: PositiveInt
    reward: Literal["numeric", "exact", "regex"]
    reward_path: OptionalPath

    @model_validator(mode="after")
    def _reward_has_prompts(self) -> Self:
        if self.path is None and (self.reward_path or self.reward != "numeric"):
            raise ValueError("grpo.reward and grpo.reward_path judge the prompts of grpo.path, which is not set")
        return self
