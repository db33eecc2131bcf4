"""Runs before every stage script, and so before torch is imported."""

import sys
from pathlib import Path

# An experiment runs in a copy of the project, and must import that copy's library, not the installed one.
sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "src"))

from sproutlm.errors import reported
from sproutlm.pipeline.params import check_params

with reported():
    check_params()
