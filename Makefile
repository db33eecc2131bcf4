PYTHON ?= python3
# DVC runs each stage with the `python` on PATH.
export PATH := $(CURDIR)/.venv/bin:$(PATH)

.PHONY: run install test benchmark gpu

# DVC rewrites its rwlock file in place, and refuses to start if a kill left it half written.
run: install
	@.venv/bin/python -m json.tool .dvc/tmp/rwlock >/dev/null 2>&1 || rm -f .dvc/tmp/rwlock
	.venv/bin/dvc repro

install: .venv/.installed

test: .venv/.installed-dev
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports --no-cache
	.venv/bin/python -m pytest -n 2 --dist worksteal

benchmark: .venv/.installed-dev
	.venv/bin/python -m benchmarks

gpu: .venv/.installed-dev
	@.venv/bin/python -c "import sys, torch; torch.accelerator.is_available() or sys.exit('torch finds no GPU here')"
	.venv/bin/python -m pytest tests/test_gpu.py
	.venv/bin/python -m benchmarks training post-training generation --quick

.venv/.created:
	@$(PYTHON) -c "import sys; sys.version_info >= (3, 11) or sys.exit('sproutlm needs Python 3.11 or later: make PYTHON=python3.11')"
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --upgrade pip
	@touch $@

.venv/.installed: .venv/.created pyproject.toml constraints.txt
	@echo "Installing into .venv, which takes a few minutes the first time."
	.venv/bin/python -m pip install --quiet --constraint constraints.txt --editable .
	@touch $@

.venv/.installed-dev: .venv/.created pyproject.toml constraints.txt
	.venv/bin/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	@touch $@ .venv/.installed
