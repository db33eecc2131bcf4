"""Next-token prediction on windows of the corpus."""

import math

import numpy as np
import torch
from torch import Tensor

from sproutlm.data import order
from sproutlm.data.tokenizer import Tokenizer
from sproutlm.data.tokens import Ids, TokenFiles
from sproutlm.errors import UserError
from sproutlm.generate.engine import Engine
from sproutlm.generate.sampling import Sampling
from sproutlm.model.batch import Batch, windows
from sproutlm.model.logprobs import cross_entropy
from sproutlm.model.transformer import Transformer
from sproutlm.objectives.pretrain_settings import PretrainSettings
from sproutlm.train.objective import Objective, Work
from sproutlm.train.world import World

_VAL_BATCH_TOKENS = {"cpu": 2**12, "mps": 2**14, "cuda": 2**15}


class Windows:
    """Training windows. Shuffled, each pass tiles the text from a new offset, so nothing repeats within a pass."""

    def __init__(self, tokens: Ids, context: int, seed: int, shuffled: bool = True) -> None:
        if len(tokens) < 2 * context:
            raise UserError(
                f"the corpus is too small: its {len(tokens):,} training tokens do not fill two windows of "
                f"model.block_size = {context}. Add text, or lower model.block_size."
            )
        self._tokens, self._context, self._seed, self._shuffled = tokens, context, seed, shuffled
        self.per_pass = len(tokens) // context - 1

    def batches(self, step: int, rows: int, batch_size: int, world: World, weight: float = 1.0) -> list[Batch]:
        context, draws = self._context, step * rows + np.arange(rows)
        if self._shuffled:
            offsets = order.below(context, self._seed, draws // self.per_pass)
            starts = offsets + context * order.shuffled(draws, self.per_pass, self._seed)
        else:
            starts = order.below(len(self._tokens) - context, self._seed, draws)
        return [
            windows(np.stack([self._tokens[start : start + context + 1] for start in part]), weight / (rows * context))
            for part in world.micro_batches(starts.tolist(), batch_size)
        ]


class Pretrain(Objective):
    has_fixed_shape = True

    def __init__(
        self,
        model: Transformer,
        tokenizer: Tokenizer,
        tokens: TokenFiles,
        settings: PretrainSettings,
        world: World,
        seed: int,
    ) -> None:
        self._model, self._tokenizer, self._val = model, tokenizer, tokens.val
        self._settings, self._world, self._seed = settings, world, seed
        self._windows = Windows(tokens.train, model.config.block_size, seed, settings.windows == "shuffled")
        self.steps_per_pass = len(tokens.train) / (settings.rows_per_step * model.config.block_size)

    def work(self, step: int) -> Work:
        return Work(self._windows.batches(step, self._settings.rows_per_step, self._settings.batch_size, self._world))

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        return {"loss": cross_entropy(self._model, batch)}

    def validate(self, final: bool = False) -> dict[str, float]:
        most = self._settings.final_val_tokens if final else self._settings.val_tokens
        return score_text(self._model, self._tokenizer, self._val, most, self._world)

    def sample(self) -> str:
        engine = Engine(self._model, self._tokenizer)
        return engine.generate([[self._tokenizer.separator_id]], Sampling(48, top_k=40), self._seed)[0].text


@torch.no_grad()
def score_text(model: Transformer, tokenizer: Tokenizer, tokens: Ids, most: int, world: World) -> dict[str, float]:
    """Loss and bits per byte over windows that do not overlap: all of them, or `most` tokens of evenly spaced ones."""
    context = model.config.block_size
    count = math.ceil((len(tokens) - 1) / context)
    wanted = min(count, math.ceil(most / context))
    rows = [tokens[start : start + context + 1] for start in np.arange(wanted) * count // wanted * context]
    nats = torch.zeros((), device=model.device)
    for part in world.micro_batches(rows, max(1, _VAL_BATCH_TOKENS[model.device.type] // context)):
        for length in {len(row) for row in part}:  # the text's last window is shorter
            nats += cross_entropy(
                model, windows(np.stack([row for row in part if len(row) == length]), 1.0).to(model.device)
            )
    (total,) = world.sum(float(nats))
    targets = np.concatenate([row[1:] for row in rows])
    size = len(tokenizer.decode(targets.tolist()).encode())
    return {"val_loss": total / len(targets), "bits_per_byte": total / math.log(2) / max(1, size)}
