"""The `model` section."""

from typing import Literal, Self

from pydantic import Field, PositiveInt, model_validator

from sproutlm.settings import OptionalPath, Settings, Share

# What a pretrained model decides for itself. Of these, only the last two may be null otherwise.
SHAPE_KEYS = (
    "n_layer", "n_head", "n_embd", "pos_encoding", "norm", "mlp", "qk_norm", "tie_embeddings", "init",
    "n_kv_head", "mlp_width",
)  # fmt: skip


class ModelSettings(Settings):
    n_layer: PositiveInt | None
    n_head: PositiveInt | None
    n_kv_head: PositiveInt | None
    n_embd: PositiveInt | None
    mlp_width: PositiveInt | None
    block_size: int = Field(ge=8)
    dropout: Share
    pos_encoding: Literal["rope", "sinusoidal", "learned"] | None
    norm: Literal["rmsnorm", "layernorm"] | None
    mlp: Literal["swiglu", "gelu"] | None
    qk_norm: bool | None
    tie_embeddings: bool | None
    init: Literal["zero_residual", "scaled", "normal"] | None
    init_from: str | None
    init_path: OptionalPath

    @property
    def is_pretrained(self) -> bool:
        return bool(self.init_from or self.init_path)

    @model_validator(mode="after")
    def _has_one_shape(self) -> Self:
        if self.is_pretrained:
            if unused := [f"model.{key} = {value}" for key in SHAPE_KEYS if (value := getattr(self, key)) is not None]:
                raise ValueError(
                    f"a pretrained model brings its own shape, so {', '.join(unused)} would have no effect and should "
                    "be null. `sproutlm preset finetune` sets that, and gentle rates."
                )
            return self
        if missing := [f"model.{key}" for key in SHAPE_KEYS[:-2] if getattr(self, key) is None]:
            raise ValueError(f"{', '.join(missing)} can be null only with model.init_from or model.init_path")
        assert self.n_embd and self.n_head
        paired = 2 if self.pos_encoding == "rope" else 1  # RoPE turns a head's features in pairs
        if self.n_embd % (self.n_head * paired):
            allowed = [count for count in range(1, 65) if self.n_embd % (count * paired) == 0]
            parts = "parts of even width" if self.n_embd % self.n_head == 0 else "equal parts"
            raise ValueError(
                f"model.n_head = {self.n_head} does not divide model.n_embd = {self.n_embd} into {parts}; "
                f"allowed: {allowed}"
            )
        if self.n_kv_head and self.n_head % self.n_kv_head:
            allowed = [count for count in range(1, self.n_head + 1) if self.n_head % count == 0]
            raise ValueError(
                f"model.n_kv_head = {self.n_kv_head} does not divide model.n_head = {self.n_head}; allowed: {allowed}"
            )
        return self
