"""Choose a device and a number format. The choice depends on the hardware alone, never on a timing."""

import ctypes
import platform

import torch

from sproutlm.errors import UserError
from sproutlm.model.transformer import Transformer

DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}


def choose_device(wanted: str, local_rank: int = 0) -> torch.device:
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    choices = [name for name, present in available.items() if present]
    kind = choices[0] if wanted == "auto" else wanted
    if kind not in choices:
        raise UserError(f"the device {wanted!r} is not available here; allowed: auto, {', '.join(choices)}.")
    if kind != "cuda":
        return torch.device(kind)
    if local_rank >= torch.cuda.device_count():
        raise UserError(f"runtime.processes is more than the {torch.cuda.device_count()} GPU(s) of this machine.")
    torch.cuda.set_device(local_rank)
    return torch.device("cuda", local_rank)


def choose_dtype(precision: str, device: torch.device) -> torch.dtype:
    if precision in DTYPES:
        return DTYPES[precision]
    if precision != "auto":
        raise UserError(f"there is no precision {precision!r}; allowed: auto, {', '.join(DTYPES)}.")
    if device.type == "cuda":  # not is_bf16_supported(), which counts a T4's slow emulation
        capability = torch.cuda.get_device_capability(device)
        return torch.bfloat16 if capability >= (8, 0) else torch.float16 if capability >= (7, 0) else torch.float32
    return torch.bfloat16 if device.type == "cpu" and _cpu_has_bf16() else torch.float32


def for_inference(model: Transformer, device: torch.device, precision: str = "auto") -> Transformer:
    """Move the model, and cast its weights once instead of at every use."""
    model.dtype = choose_dtype(precision, device)
    return model.requires_grad_(False).to(device, model.dtype).eval().pack_matrices()


def device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type


def _cpu_has_bf16() -> bool:
    features = torch.cpu.get_capabilities()
    return bool(features.get("avx512_bf16") or features.get("amx_bf16"))


def keep_freed_memory() -> None:
    """glibc returns each large freed tensor to the kernel, and the next step pays a page fault every 4 kB."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 2**31 - 1)
        libc.mallopt(mmap_threshold, 2**30)
