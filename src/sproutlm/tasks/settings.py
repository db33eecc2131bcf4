"""How a stage mixes the built-in tasks."""

from typing import Literal

from pydantic import NonNegativeInt, PositiveInt

from sproutlm.settings import Settings

TaskName = Literal["arithmetic", "sentence", "story"]  # the keys of catalog.TASKS


class TaskShare(Settings):
    weight: NonNegativeInt
    examples: PositiveInt
