"""Where checkpoints wait. DVC deletes a stage's outputs before it reruns, so they cannot be among those."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from sproutlm.errors import UserError

KEPT_ABANDONED = 3  # for each stage


@contextmanager
def claim(folder: Path, waits: bool = True) -> Iterator[None]:
    """Hold STAGE-FINGERPRINT for one run. It is removed if the run succeeds, and kept if it does not."""
    lock = _lock(folder)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        if not waits:  # the holder may be another machine of this very run, which is waiting for this one
            raise UserError(
                f"another run is using {folder}. Wait for it, or give each machine its own runtime.checkpoint_dir."
            ) from None
        print(f"Another run is training the same model in {folder}. Waiting for it; Ctrl-C gives up.", flush=True)
        lock.acquire()
    try:
        folder.mkdir(exist_ok=True)
        _remove_oldest_abandoned(folder)
        yield
        shutil.rmtree(folder)
    finally:
        with suppress(OSError):
            folder.rmdir()  # only if it is empty, so that it does not push out a real checkpoint
        lock.release()


def _lock(folder: Path) -> FileLock:
    # Deleting a lock file would let two runs hold it, so a bounded set of them is shared by all fingerprints.
    stage, _, fingerprint = folder.name.rpartition("-")
    return FileLock(folder.parent / "locks" / f"{stage}-{fingerprint[:3]}")


def _remove_oldest_abandoned(current: Path) -> None:
    stage = current.name.rpartition("-")[0]
    others = [folder for folder in current.parent.glob(f"{stage}-{'[0-9a-f]' * 16}") if folder != current]
    with suppress(FileNotFoundError):  # another run has just finished
        for folder in sorted(others, key=lambda folder: folder.stat().st_mtime, reverse=True)[KEPT_ABANDONED:]:
            with suppress(Timeout), _lock(folder).acquire(blocking=False):
                shutil.rmtree(folder)
