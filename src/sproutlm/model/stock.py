"""Translate between this model and the config and weight names of transformers' Llama, Qwen3 and GPT-2."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any, NamedTuple

from sproutlm.errors import UserError
from sproutlm.model.config import ModelConfig

OWN_TYPE = "sproutlm"  # for mixes that no stock class has: other programs refuse it instead of misreading it

_LLAMA_KEYS = {
    "vocab_size": "vocab_size", "n_layer": "num_hidden_layers", "n_head": "num_attention_heads",
    "n_kv_head": "num_key_value_heads", "n_embd": "hidden_size", "head_dim": "head_dim",
    "mlp_width": "intermediate_size", "max_positions": "max_position_embeddings", "norm_eps": "rms_norm_eps",
    "tie_embeddings": "tie_word_embeddings", "attention_bias": "attention_bias", "rope_theta": "rope_theta",
}  # fmt: skip
_GPT2_KEYS = {
    "vocab_size": "vocab_size", "n_layer": "n_layer", "n_head": "n_head", "n_embd": "n_embd", "mlp_width": "n_inner",
    "max_positions": "n_positions", "norm_eps": "layer_norm_epsilon", "tie_embeddings": "tie_word_embeddings",
}  # fmt: skip
_GPT2_ACTIVATIONS = {"gelu": "gelu", "gelu_new": "gelu_tanh", "gelu_pytorch_tanh": "gelu_tanh"}
# Config keys that change what a model computes, with the values that are implemented here.
_IMPLEMENTED: dict[str, tuple[Any, ...]] = {
    "model_type": ("llama", "qwen3", "gpt2", OWN_TYPE),
    "hidden_act": ("silu",),
    "activation_function": tuple(_GPT2_ACTIVATIONS),
    "mlp_bias": (False,),
    "use_sliding_window": (False,),
    "rope_interleaved": (False,),
    "partial_rotary_factor": (1,),
    "scale_attn_weights": (True,),
    "scale_attn_by_inverse_layer_idx": (False,),
    "add_cross_attention": (False,),
    "is_causal": (True,),
    "quantization_config": (),
    "auto_map": (),
}


def model_type(config: ModelConfig) -> str:
    parts = (config.pos_encoding, config.norm, config.mlp.removesuffix("_tanh"))
    if parts == ("rope", "rmsnorm", "swiglu"):
        return "qwen3" if config.qk_norm else "llama"
    if parts == ("learned", "layernorm", "gelu") and not config.qk_norm and config.n_kv_head == config.n_head:
        return "gpt2"
    return OWN_TYPE


def to_stock_config(config: ModelConfig) -> dict[str, Any]:
    kind = model_type(config)
    if kind == OWN_TYPE:
        return {"model_type": kind, **asdict(config)}
    if kind == "gpt2":
        keys, architecture = _GPT2_KEYS, "GPT2LMHeadModel"
        rest: dict[str, Any] = dict.fromkeys(["embd_pdrop", "attn_pdrop", "resid_pdrop"], config.dropout)
        rest["activation_function"] = "gelu" if config.mlp == "gelu" else "gelu_new"
    else:
        keys, architecture = _LLAMA_KEYS, f"{kind.capitalize()}ForCausalLM"
        rest = {"hidden_act": "silu", "rope_parameters": {"rope_type": "default", "rope_theta": config.rope_theta}}
    named = {stock: getattr(config, own) for own, stock in keys.items()}
    return {"model_type": kind, "architectures": [architecture], "dtype": "float32", **named, **rest}


def from_stock_config(stock: dict[str, Any]) -> ModelConfig:
    stock = {key: value for key, value in stock.items() if value is not None}
    _refuse_unimplemented(stock)
    if stock["model_type"] == OWN_TYPE:
        return ModelConfig(**{key: stock[key] for key in ModelConfig.__dataclass_fields__})
    if stock["model_type"] == "gpt2":
        defaults = {"n_inner": 4 * stock["n_embd"], "layer_norm_epsilon": 1e-5, "tie_word_embeddings": True}
        values = {own: (defaults | stock)[key] for own, key in _GPT2_KEYS.items()}
        values |= {"n_kv_head": stock["n_head"], "head_dim": stock["n_embd"] // stock["n_head"], "attention_bias": True}
        values |= {"pos_encoding": "learned", "norm": "layernorm"}
        values["mlp"] = _GPT2_ACTIVATIONS[stock.get("activation_function", "gelu_new")]
    else:
        heads, is_qwen = stock["num_attention_heads"], stock["model_type"] == "qwen3"
        defaults = {"num_key_value_heads": heads, "head_dim": 128 if is_qwen else stock["hidden_size"] // heads}
        defaults |= {"rms_norm_eps": 1e-6, "tie_word_embeddings": False, "attention_bias": False, "rope_theta": 1e4}
        stated = defaults | stock | stock.get("rope_parameters", {})
        values = {own: stated[key] for own, key in _LLAMA_KEYS.items()} | {"qk_norm": is_qwen}
    return ModelConfig(**values, block_size=values["max_positions"])


def _refuse_unimplemented(stock: dict[str, Any]) -> None:
    stated = stock | stock.get("rope_parameters", {})
    refused = [key for key, allowed in _IMPLEMENTED.items() if key in stated and stated[key] not in allowed]
    for key in ("rope_scaling", "rope_parameters"):
        if (rope := stock.get(key, {})).get("rope_type", rope.get("type", "default")) != "default":
            refused.append(key)
    if set(stock.get("layer_types", [])) - {"full_attention"}:
        refused.append("layer_types")
    if refused:
        features = ", ".join(f"{key} = {stated[key]!r}" for key in refused)
        raise UserError(f"the model's config.json has {features}, which sproutlm does not implement.")


class StockName(NamedTuple):
    own: str
    stock: list[str]  # several where this model fuses projections, in the order of their rows
    is_transposed: bool = False


def stock_names(kind: str, own_names: list[str]) -> Iterator[StockName]:
    for name in own_names:
        if kind == OWN_TYPE:
            yield StockName(name, [name])
        elif not name.startswith("blocks."):
            yield StockName(name, [(_GPT2_NAMES if kind == "gpt2" else _LLAMA_NAMES)[name]])
        else:
            _, layer, *path, tensor = name.split(".")
            if kind == "gpt2":
                module = _GPT2_NAMES[".".join(path)]
                yield StockName(
                    name, [f"transformer.h.{layer}.{module}.{tensor}"], tensor == "weight" and ".c_" in module
                )
            else:
                modules = _LLAMA_NAMES[".".join(path)].split()
                yield StockName(name, [f"model.layers.{layer}.{module}.{tensor}" for module in modules])


_LLAMA_NAMES = {
    "token_embedding": "model.embed_tokens.weight",
    "final_norm.weight": "model.norm.weight",
    "untied_head": "lm_head.weight",
    "attention_norm": "input_layernorm",
    "attention.qkv": "self_attn.q_proj self_attn.k_proj self_attn.v_proj",
    "attention.q_norm": "self_attn.q_norm",
    "attention.k_norm": "self_attn.k_norm",
    "attention.out": "self_attn.o_proj",
    "mlp_norm": "post_attention_layernorm",
    "mlp.up": "mlp.gate_proj mlp.up_proj",
    "mlp.down": "mlp.down_proj",
}
_GPT2_NAMES = {
    "token_embedding": "transformer.wte.weight",
    "position_embedding": "transformer.wpe.weight",
    "final_norm.weight": "transformer.ln_f.weight",
    "final_norm.bias": "transformer.ln_f.bias",
    "untied_head": "lm_head.weight",
    "attention_norm": "ln_1",
    "attention.qkv": "attn.c_attn",
    "attention.out": "attn.c_proj",
    "mlp_norm": "ln_2",
    "mlp.up": "mlp.c_fc",
    "mlp.down": "mlp.c_proj",
}
