"""The guard around a stage: it sees only what dvc.yaml declares, and fails if that changes while it runs."""

import hashlib
import json
import os
import re
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import yaml

from sproutlm.errors import UserError, reported
from sproutlm.settings import S, parse

_QUICK_HASH_BYTES = 2**24


def read_yaml(path: Path) -> Any:
    try:
        return yaml.load(path.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not valid YAML: {error}") from None


class Stage:
    def __init__(self, name: str) -> None:
        self.name = name
        self._declared = read_yaml(Path("dvc.yaml"))["stages"][name]
        params = read_yaml(Path("params.yaml"))
        self._runtime = params["runtime"]
        self._params = self._declared_params(params)
        self._deps = [
            Path(re.sub(r"\$\{(.+?)\}", lambda key: str(_look_up(params, key[1])), dep))
            for dep in self._declared["deps"]
        ]
        self._stamps = self._stamp_files(_QUICK_HASH_BYTES)

    def param(self, key: str) -> Any:
        """A KeyError here means that dvc.yaml does not list `key` for this stage."""
        return self._params[key]

    def settings(self, section: str, kind: type[S]) -> S:
        return parse(kind, self._runtime if section == "runtime" else self.param(section), section)

    def fingerprint(self) -> str:
        """A hash of the stage's params and of the content of its deps, wherever they are checked out."""
        inputs = [self._params, list(self._stamp_files(float("inf")).values())]
        return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()[:16]

    def check_unchanged(self) -> None:
        """DVC hashes inputs after a stage ends, so it would file this result under the edited ones."""
        params, stamps = self._declared_params(read_yaml(Path("params.yaml"))), self._stamp_files(_QUICK_HASH_BYTES)
        changed = [f"{key} in params.yaml" for key in params if params[key] != self._params[key]]
        changed += sorted(
            str(file) for file in stamps.keys() | self._stamps.keys() if stamps.get(file) != self._stamps.get(file)
        )
        if changed:
            raise UserError(
                f"{', '.join(changed[:5])} changed while {self.name} was running, so its result is not recorded. Run "
                "`dvc repro` to use the change, or undo it first to continue from the checkpoint."
            )

    def _declared_params(self, params: dict[str, Any]) -> dict[str, Any]:
        return {key: _look_up(params, key) for key in self._declared.get("params", [])}

    def _stamp_files(self, most_hashed_bytes: float) -> dict[Path, str]:
        return {file: _stamp(file, most_hashed_bytes) for dep in self._deps for file in _files(dep)}


def run_stage(name: str, main: Callable[[Stage], None]) -> None:
    if launched := _launched_processes():
        threading.Thread(target=_stop_when_orphaned, args=[launched], daemon=True).start()
    with reported():
        stage = Stage(name)
        main(stage)
        stage.check_unchanged()


def project_root() -> Path:
    """The user's checkout, also while `dvc exp run --temp` runs the stage in a copy."""
    return Path(os.environ.get("DVC_ROOT", "."))


def _launched_processes() -> dict[psutil.Process, psutil.Process]:
    """This process and those between it and dvc or torchrun, each with its parent. Some shells stay in between."""
    parents, process = {}, psutil.Process()
    with suppress(psutil.Error):
        while process.environ().keys() & {"DVC_STAGE", "LOCAL_RANK"} and (parent := process.parent()):
            parents[process], process = parent, parent
    return parents


def _stop_when_orphaned(parents: dict[psutil.Process, psutil.Process]) -> None:
    """Killing dvc does not kill its stage, which would go on to write outputs that nobody records."""
    with suppress(psutil.NoSuchProcess):
        while all(process.ppid() == parent.pid and parent.is_running() for process, parent in parents.items()):
            time.sleep(0.2)
    os.kill(os.getpid(), signal.SIGTERM)


def _look_up(params: dict[str, Any], key: str) -> Any:
    section, _, name = key.partition(".")
    return params.get(section, {}).get(name) if name else params.get(section)


def _files(path: Path) -> Iterator[Path]:
    found = sorted(path.rglob("*")) if path.is_dir() else [path]
    return (file for file in found if file.is_file() and "__pycache__" not in file.parts)


def _stamp(file: Path, most_hashed_bytes: float) -> str:
    status = file.stat()
    if status.st_size > most_hashed_bytes:
        return f"{status.st_size} {status.st_mtime_ns}"
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
