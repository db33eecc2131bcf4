"""All of params.yaml, checked before any stage starts. It changes no output, so it is in no stage's deps."""

from pathlib import Path
from typing import Self

from pydantic import model_validator

from sproutlm.data.settings import DataSettings, TokenizerSettings
from sproutlm.errors import UserError
from sproutlm.evaluate.settings import EvalSettings
from sproutlm.model.settings import ModelSettings
from sproutlm.objectives.dpo_settings import DpoSettings
from sproutlm.objectives.grpo_settings import GrpoSettings
from sproutlm.objectives.post_settings import PostSettings
from sproutlm.objectives.pretrain_settings import PretrainSettings
from sproutlm.pipeline.stage import read_yaml
from sproutlm.settings import Seed, Settings, parse
from sproutlm.train.settings import RuntimeSettings

GENTLE_RATE = 1e-3  # from-scratch rates, which start here, erase what a pretrained model knows


class Params(Settings):
    seed: Seed
    data: DataSettings
    tokenizer: TokenizerSettings
    model: ModelSettings
    pretrain: PretrainSettings
    sft: PostSettings
    dpo: DpoSettings
    grpo: GrpoSettings
    eval: EvalSettings
    runtime: RuntimeSettings

    @model_validator(mode="after")
    def _tokenizer_suits_the_model(self) -> Self:
        kind, size = self.tokenizer.kind, self.tokenizer.vocab_size
        if self.model.is_pretrained and (kind or size):
            raise ValueError(
                f"a pretrained model brings its own tokenizer, so tokenizer.kind = {kind} and tokenizer.vocab_size = "
                f"{size} would have no effect and should be null"
            )
        if not self.model.is_pretrained and (kind is None or (kind == "bpe" and size is None)):
            raise ValueError("tokenizer.kind and a BPE's tokenizer.vocab_size can be null only for a pretrained model")
        return self

    @model_validator(mode="after")
    def _rates_suit_the_model(self) -> Self:
        post = {name: stage for name in ("sft", "dpo", "grpo") if (stage := getattr(self, name)).enabled and stage.path}
        for name, stage in {"pretrain": self.pretrain, **post}.items():
            for key in ["learning_rate", "muon_lr"] if stage.optimizer == "muon" else ["learning_rate"]:
                if self.model.is_pretrained and stage.max_iters and getattr(stage, key) >= GENTLE_RATE:
                    raise ValueError(
                        f"{name}.{key} = {getattr(stage, key)} would wreck a pretrained model; allowed: below "
                        f"{GENTLE_RATE}. `sproutlm preset finetune` sets gentle rates."
                    )
        return self


def check_params(file: Path = Path("params.yaml")) -> Params:
    params = parse(Params, read_yaml(file))
    for section, settings in params:
        for key, value in settings if isinstance(settings, Settings) else ():
            if key.endswith("path") and value is not None and not (file.parent / value).exists():
                raise UserError(
                    f"{section}.{key} = {str(value)!r}: no such file or folder. To use none, write data/none."
                )
    return params
