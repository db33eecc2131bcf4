"""Supervised fine-tuning: the mean loss over the answer tokens of the whole accumulated batch."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from sproutlm.data.conversations import Conversation, read_dialogues, user
from sproutlm.data.examples import Example, answer_example, dialogue_examples
from sproutlm.generate.engine import Engine
from sproutlm.generate.sampling import Sampling
from sproutlm.model.batch import Batch
from sproutlm.model.logprobs import cross_entropy
from sproutlm.model.transformer import Transformer
from sproutlm.objectives.dataset import Form
from sproutlm.objectives.packing import pack
from sproutlm.objectives.post import PostObjective
from sproutlm.objectives.post_settings import PostSettings
from sproutlm.tasks.task import Problem, Task
from sproutlm.train.objective import Work
from sproutlm.train.world import World

Dialogue = list[Example]


class Sft(PostObjective[Dialogue, PostSettings]):
    def work(self, step: int) -> Work:
        dialogues = self.draw(step)
        weight = 1 / _count_targets(dialogues)
        parts = self.world.micro_batches(dialogues, self.settings.batch_size)
        return Work([self.pack([example for dialogue in part for example in dialogue], weight) for part in parts])

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        return {"loss": cross_entropy(self.model, batch)}

    def validate(self, final: bool = False) -> dict[str, float]:
        return {"val_loss": answer_loss(self.model, self.held_out(final), self.settings.batch_size, self.world)}

    def sample(self) -> str:
        prompt = self.dataset.held_out[0][0].prompt
        (answer,) = Engine(self.model, self.tokenizer).generate([prompt], Sampling(32, temperature=0))
        return f"{self.tokenizer.decode_question(prompt)[-60:]} -> {answer.text}"


@torch.no_grad()
def answer_loss(model: Transformer, dialogues: Sequence[Dialogue], batch_size: int, world: World) -> float:
    batches = (
        pack([each for dialogue in part for each in dialogue]) for part in world.micro_batches(dialogues, batch_size)
    )
    (total,) = world.sum(sum(float(cross_entropy(model, batch.to(model.device))) for batch in batches))
    return total / _count_targets(dialogues)


def _count_targets(dialogues: Sequence[Dialogue]) -> int:
    return sum(sum(example.is_target) for dialogue in dialogues for example in dialogue)


class Dialogues(Form[Dialogue]):
    def read(self, path: Path) -> list[tuple[Conversation, Dialogue | None]]:
        return [(turns, dialogue_examples(self.tokenizer, turns)) for turns in read_dialogues(path)]

    def derive(self, task: Task, problem: Problem) -> Dialogue:
        return [answer_example(self.tokenizer, [user(problem.prompt)], problem.answer)]

    def context(self, row: Dialogue) -> int:
        return max(example.context for example in row)
