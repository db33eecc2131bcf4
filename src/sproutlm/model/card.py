"""The model card: what a model is, what it was trained on and how it scored."""

import html
import re
from typing import Any, Literal, TypedDict

from sproutlm.model.config import ModelConfig
from sproutlm.model.stock import OWN_TYPE, model_type

Origin = Literal["pretrained", "corpus", "built-in", "own"]


class StageRecord(TypedDict):
    """One entry of training.json. It holds no time and no folder name, so equal runs write equal bytes."""

    stage: str
    origin: Origin
    data: str
    settings: dict[str, Any]
    scores: dict[str, float]
    samples: dict[str, str]  # by step


def model_card(config: ModelConfig, parameters: int, history: list[StageRecord]) -> str:
    kind = model_type(config)
    is_stock = kind != OWN_TYPE
    lines = [
        "---",
        *["library_name: transformers"] * is_stock,
        "pipeline_tag: text-generation",
        "tags: [sproutlm]",
        "---",
    ]
    lines += [
        f"\n# A language model with {parameters / 1e6:.1f}M parameters\n",
        f"Trained with sproutlm: {config.n_layer} layers of width {config.n_embd}, {config.n_head} heads, a context of "
        f"{config.block_size:,} and a vocabulary of {config.vocab_size:,}. Like any small model it states falsehoods "
        "freely, and repeats the views of its training text.\n",
        f"It is a stock `{kind}` model: open this folder with `AutoModelForCausalLM.from_pretrained`."
        if is_stock
        else "No stock transformers class has its mix of options: open this folder with `sproutlm.api.load`.",
    ]
    for record in history:
        lines += [f"\n## {record['stage']}\n", f"Data: {_as_text(record['data'])}"]
        for title, values in (("Held-out score", record["scores"]), ("Setting", record["settings"])):
            if values:
                lines += [f"\n| {title} | Value |", "|---|---|"]
                lines += [f"| `{key}` | {_as_text(str(value))} |" for key, value in values.items()]
    return "\n".join(lines) + "\n"


def _as_text(text: str) -> str:
    return re.sub(r"([\\`*\[\]|])", r"\\\1", html.escape(" ".join(text.split()), quote=False))
