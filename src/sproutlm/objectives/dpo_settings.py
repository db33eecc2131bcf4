"""The `dpo` section."""

from pydantic import NonNegativeFloat, PositiveFloat

from sproutlm.objectives.post_settings import PostSettings


class DpoSettings(PostSettings):
    beta: PositiveFloat
    chosen_weight: NonNegativeFloat
