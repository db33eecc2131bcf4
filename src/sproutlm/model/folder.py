"""A model on disk is a Hugging Face folder, plus training.json, the record of the stages that made it."""

import json
import re
import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from sproutlm.data.tokenizer import Tokenizer
from sproutlm.errors import UserError
from sproutlm.model.card import StageRecord, model_card
from sproutlm.model.stock import from_stock_config, model_type, stock_names, to_stock_config
from sproutlm.model.transformer import Transformer

FORMAT_VERSION = 1
_RESTORE = "Restore it with `dvc checkout --force`, or download it again."
_NOT_WEIGHTS = re.compile(r"\.attn\.(masked_)?bias$|rotary_emb\.inv_freq$")  # buffers that old files carry


@dataclass
class SavedModel:
    model: Transformer
    tokenizer: Tokenizer
    history: list[StageRecord] = field(default_factory=list)


def save_model(saved: SavedModel, folder: Path) -> None:
    """The folder appears whole or not at all."""
    config, tokenizer = saved.model.config, saved.tokenizer
    named_ids = {f"{name}_id": tokenizer.backend.token_to_id(token) for name, token in tokenizer.named_tokens.items()}
    token_ids = {
        "bos_token_id": named_ids.get("bos_token_id", tokenizer.separator_id),
        "eos_token_id": tokenizer.stop_ids,
        "pad_token_id": named_ids.get("pad_token_id"),
    }
    own = {"format_version": FORMAT_VERSION, "tokenizer_hash": tokenizer.hash}
    own |= {key: getattr(config, key) for key in ("block_size", "dropout", "attention_bias")}
    documents = {
        "config.json": to_stock_config(config) | token_ids | {"eos_token_id": tokenizer.eos_id, "sproutlm": own},
        "generation_config.json": token_ids,
        "training.json": saved.history,
    }
    draft = folder.with_name(f".{folder.name}.partial")
    try:
        tokenizer.save(draft)
        for name, document in documents.items():
            (draft / name).write_bytes(json.dumps(document, indent=2).encode())
        (draft / "README.md").write_bytes(model_card(config, saved.model.parameter_count(), saved.history).encode())
        save_file(stock_weights(saved.model), draft / "model.safetensors", metadata={"format": "pt"})
        shutil.copymode(draft / "config.json", draft / "model.safetensors")  # safetensors makes it private
        shutil.rmtree(folder, ignore_errors=True)
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def load_model(folder: Path, **overrides: Any) -> SavedModel:
    """Open a folder written here or by transformers. `overrides` replace fields of its ModelConfig."""
    if not (folder / "config.json").exists():
        raise UserError(f"{folder} is no model folder: it has no config.json. `dvc repro` or `dvc pull` makes models/.")
    tokenizer = Tokenizer.load(folder)
    try:
        stock = json.loads((folder / "config.json").read_bytes())
        own = dict(stock.get("sproutlm", {}))
        if own.pop("format_version", FORMAT_VERSION) > FORMAT_VERSION:
            raise UserError(f"{folder} was written by a newer sproutlm. Upgrade to read it.")
        if own.pop("tokenizer_hash", tokenizer.hash) != tokenizer.hash:
            raise UserError(f"the weights in {folder} were trained with another tokenizer than the one beside them.")
        config = replace(from_stock_config(stock), **own | overrides)
        record = folder / "training.json"
        history = json.loads(record.read_bytes()) if own and record.exists() else []
        weights = _read_weights(folder)
    except (ValueError, KeyError, SafetensorError) as error:
        raise UserError(f"the model in {folder} is truncated or damaged ({error}). {_RESTORE}") from None
    if tokenizer.vocab_size > config.vocab_size:
        raise UserError(f"{folder} has {tokenizer.vocab_size} tokens but only {config.vocab_size} embeddings.")
    model = Transformer(config)
    _fill(model, weights, folder)
    return SavedModel(model.eval(), tokenizer, history)


def stock_weights(model: Transformer) -> dict[str, Tensor]:
    """The weights under transformers' names and in its layout."""
    kind, own = model_type(model.config), {name: weight.cpu() for name, weight in model.state_dict().items()}
    weights = {}
    for name in stock_names(kind, list(own)):
        for stock, part in zip(name.stock, _parts(model, name.own, own[name.own], len(name.stock)), strict=True):
            weights[stock] = (part.T if name.is_transposed else part).clone(memory_format=torch.contiguous_format)
    return _unused_biases(model) | weights


def _unused_biases(model: Transformer) -> dict[str, Tensor]:
    """GPT-2 always has attention biases, so a model without them stores zeros."""
    config = model.config
    if model_type(config) != "gpt2" or config.attention_bias:
        return {}
    return {
        f"transformer.h.{layer}.attn.{module}.bias": torch.zeros(parts * config.n_embd)
        for layer in range(config.n_layer)
        for module, parts in (("c_attn", 3), ("c_proj", 1))
    }


def _parts(model: Transformer, name: str, weight: Tensor, count: int) -> list[Tensor]:
    return list(weight.split(model.get_submodule(name.rpartition(".")[0]).parts)) if count > 1 else [weight]


def _read_weights(folder: Path) -> dict[str, Tensor]:
    files = sorted(folder.glob("model.safetensors")) or sorted(folder.glob("model-*.safetensors"))
    if not files:
        raise UserError(
            f"{folder} has no model.safetensors. Pickled weights (.bin, .pt) can run code and are not read."
        )
    return {name: weight for file in files for name, weight in load_file(file).items() if not _NOT_WEIGHTS.search(name)}


@torch.no_grad()
def _fill(model: Transformer, weights: dict[str, Tensor], folder: Path) -> None:
    kind, own = model_type(model.config), model.state_dict()
    if kind == "gpt2" and "wte.weight" in weights:  # the original GPT-2 files have no prefix
        weights = {f"transformer.{name}": weight for name, weight in weights.items()}
    for name in stock_names(kind, list(own)):
        for stock, part in zip(name.stock, _parts(model, name.own, own[name.own], len(name.stock)), strict=True):
            target = part.T if name.is_transposed else part
            if stock not in weights or weights[stock].shape != target.shape:
                raise UserError(
                    f"{folder} has no weight {stock} of the shape {list(target.shape)} that its config implies."
                )
            target.copy_(weights.pop(stock))
    implied = _unused_biases(model) | {"lm_head.weight": model.head}
    for stock, weight in weights.items():
        if stock not in implied or not torch.equal(weight.float(), implied[stock]):
            raise UserError(f"{folder} has the weight {stock}, which its config does not account for.")
