"""Checkpoints: safetensors files that appear whole or not at all. The last two are kept."""

import json
import os
from dataclasses import asdict
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save_file
from torch import Tensor

from sproutlm.errors import UserError
from sproutlm.train.log import Log
from sproutlm.train.world import World

FORMAT_VERSION = 1


class Checkpoints:
    def __init__(self, folder: Path, tokenizer_hash: str, world: World) -> None:
        self._folder, self._world = folder, world
        self._identity = {"format_version": FORMAT_VERSION, "tokenizer_hash": tokenizer_hash}

    def save(self, state: dict[str, Tensor], log: Log) -> None:
        if not self._world.writes:
            return
        header = json.dumps({"identity": self._identity, "log": asdict(log)}).encode()
        tensors = {name: tensor.to("cpu", copy=True) for name, tensor in state.items()}  # some share storage
        tensors["header"] = torch.frombuffer(bytearray(header), dtype=torch.uint8)
        draft = self._folder / "partial"
        try:
            save_file(tensors, draft)
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            draft.replace(self._folder / f"step-{log.step:09}.safetensors")
        finally:
            draft.unlink(missing_ok=True)
        for old in self._files()[2:]:
            old.unlink()

    def load(self) -> tuple[dict[str, Tensor], Log] | None:
        """The newest checkpoint that any machine has."""
        step, data = self._newest_readable() if self._world.writes else (0, b"")
        steps = self._world.gather(step)
        if not max(steps):
            return None
        state = load(self._world.broadcast(data, steps.index(max(steps))))
        header = json.loads(state.pop("header").numpy().tobytes())
        if header["identity"] != self._identity:
            raise UserError(f"the checkpoint in {self._folder} is for another tokenizer or a newer sproutlm.")
        return state, Log(**header["log"])

    def _files(self) -> list[Path]:
        return sorted(self._folder.glob("step-*.safetensors"), reverse=True)

    def _newest_readable(self) -> tuple[int, bytes]:
        for file in self._files():
            try:
                load(data := file.read_bytes())
                return int(file.stem.removeprefix("step-")), data
            except SafetensorError:
                print(f"The checkpoint {file} is truncated or damaged. Going back to before it.", flush=True)
                file.replace(self._folder / "damaged")
        return 0, b""
