"""The `eval` section."""

from pydantic import PositiveFloat, PositiveInt

from sproutlm.settings import OptionalPath, Settings
from sproutlm.tasks.settings import TaskName


class EvalSettings(Settings):
    tasks: list[TaskName]
    examples: PositiveInt
    val_tokens: PositiveInt
    temperature: PositiveFloat
    max_new_tokens: PositiveInt
    batch_size: PositiveInt
    choices_path: OptionalPath
