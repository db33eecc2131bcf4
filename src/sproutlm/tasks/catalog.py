"""The built-in tasks, by the names that params.yaml uses."""

from sproutlm.tasks.arithmetic import Arithmetic
from sproutlm.tasks.sentence import Sentence
from sproutlm.tasks.story import Story
from sproutlm.tasks.task import Task

TASKS: dict[str, type[Task]] = {"arithmetic": Arithmetic, "sentence": Sentence, "story": Story}
