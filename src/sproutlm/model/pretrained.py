"""Find the folder of the pretrained model that the `model` section names."""

from pathlib import Path

from sproutlm.errors import UserError

_TOKENIZER_FILES = [
    "config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
]
_WEIGHT_FILES = ["model.safetensors", "model-*.safetensors"]


def pretrained_folder(init_from: str | None, init_path: Path | None, with_weights: bool) -> Path | None:
    if init_path is not None or not init_from:
        return init_path
    if Path(init_from).is_dir():
        raise UserError(
            f"model.init_from = {init_from!r} is a folder. Use model.init_path, so that DVC sees it change."
        )
    from huggingface_hub import snapshot_download

    name, _, revision = init_from.partition("@")
    patterns = _TOKENIZER_FILES + _WEIGHT_FILES * with_weights
    try:
        return Path(snapshot_download(name, revision=revision or None, allow_patterns=patterns))
    except Exception as error:  # the client's HTTP library has errors of its own
        reason = str(error).strip().partition("\n")[0]
        raise UserError(f"model.init_from = {init_from!r} could not be downloaded from the Hub: {reason}") from None
