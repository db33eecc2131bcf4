"""The `data` and `tokenizer` sections."""

from typing import Literal, Self

from pydantic import Field, model_validator

from sproutlm.settings import OptionalPath, Settings


class Download(Settings):
    url: str = Field(pattern="^(https?://|hf://|pip:)")
    sha256: str = Field(pattern="^[0-9a-f]{64}$")
    members: str = "*"
    held_out: bool = False


class DataSettings(Settings):
    path: OptionalPath
    val_files: str | None
    text_field: str
    split: Literal["hash", "position"]
    val_fraction: float = Field(gt=0, le=0.5)
    downloads: list[Download]

    @model_validator(mode="after")
    def _has_a_source(self) -> Self:
        if self.path is None and not self.downloads:
            raise ValueError("there is no text to read: set data.path or data.downloads")
        if self.path is None and self.val_files:
            raise ValueError(f"data.val_files = {self.val_files!r} picks files under data.path, which is not set")
        return self


class TokenizerSettings(Settings):
    kind: Literal["bpe", "char"] | None
    vocab_size: int | None = Field(ge=262, le=2**20)  # at least the 256 bytes and the 6 markers
    sample_mb: float = Field(gt=0)
