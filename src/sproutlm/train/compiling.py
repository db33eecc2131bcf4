"""When compiling pays for itself."""

import os
import shutil
import sys
import sysconfig
from importlib.util import find_spec

import torch

from sproutlm.errors import UserError

# The work (6 × parameters × tokens) from which a cold compile of about 20 s is won back.
MIN_FLOP = {"cpu": 1e13, "cuda": 1e15}


def should_compile(wanted: bool | str, device: torch.device, flop: float) -> bool:
    missing = missing_tool(device)
    if wanted is True and missing:
        raise UserError(f"runtime.compile = true needs {missing}. Install it, or set runtime.compile to auto or false.")
    return not missing and (wanted is True or (wanted == "auto" and flop >= MIN_FLOP[device.type]))


def missing_tool(device: torch.device) -> str | None:
    if device.type == "mps":
        return "a cpu or cuda device"
    compiler = os.environ.get("CXX", {"darwin": "clang++", "win32": "cl"}.get(sys.platform, "g++"))
    if not shutil.which(compiler):
        return f"a C++ compiler ({compiler})"
    if not os.path.exists(os.path.join(sysconfig.get_path("include"), "Python.h")):
        return "Python's development headers"
    if device.type == "cuda" and not (find_spec("triton") and torch.cuda.get_device_capability(device) >= (8, 0)):
        return "Triton and a GPU of compute capability 8.0 or later"
    return None
