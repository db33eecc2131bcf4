"""Greedy generation of a fixed number of tokens from short, distinct prompts."""

import json
import os
import shutil
import subprocess
from functools import partial
from pathlib import Path

import torch

from benchmarks.harness import Options, compare, print_table, seconds_per_step
from benchmarks.inputs import Shape
from sproutlm.api import Sampling, load
from sproutlm.export.gguf_file import write_gguf
from sproutlm.model.folder import load_model

SHAPE, PROMPT_TOKENS, NEW_TOKENS = Shape(6, 6, 384, 512, 8192), 8, 128


def run(options: Options) -> None:
    folder = SHAPE.folder()
    for batch in (1, 256 if options.device == "cuda" else 32):
        ours, theirs = partial(sproutlm, folder, batch, options), partial(with_transformers, folder, batch, options)
        contenders = {"sproutlm": partial(ours, False), "transformers": partial(theirs, False)}
        if not options.quick:
            contenders["sproutlm, compile=True"] = partial(ours, True)
            contenders["transformers, static cache, compiled"] = partial(theirs, True)
        compare(f"Generating with {SHAPE}, batch {batch}", contenders, options, batch * NEW_TOKENS)
    if options.device == "cpu" and shutil.which("llama-bench"):
        print_table(["The same model at batch 1", "Tokens/s"], [["llama.cpp, F16", f"{with_llama_cpp(folder):,.0f}"]])


def _prompts(batch: int) -> torch.Tensor:
    return torch.randint(300, SHAPE.vocabulary, (batch, PROMPT_TOKENS), generator=torch.Generator().manual_seed(0))


def sproutlm(folder: Path, batch: int, options: Options, compiled: bool) -> float:
    engine, prompts = load(folder, options.device, compile=compiled).engine, _prompts(batch).tolist()
    engine.stop_ids = []
    return seconds_per_step(lambda _: engine.generate(prompts, Sampling(NEW_TOKENS, temperature=0)), warm_up=1)


def with_transformers(folder: Path, batch: int, options: Options, static: bool) -> float:
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(folder, dtype=options.dtype).to(options.device)
    prompts, cache = _prompts(batch).to(options.device), {"cache_implementation": "static"} if static else {}
    if static and options.device == "cpu":  # on CUDA, generate compiles by itself
        model.forward = torch.compile(model.forward)
    lengths = {"min_new_tokens": NEW_TOKENS, "max_new_tokens": NEW_TOKENS}
    return seconds_per_step(
        lambda _: model.generate(prompts, attention_mask=torch.ones_like(prompts), **lengths, **cache), warm_up=2
    )


def with_llama_cpp(folder: Path) -> float:
    write_gguf(load_model(folder), file := folder.with_suffix(".gguf"), "f16")
    command = ["llama-bench", "-m", file, "-p", "0", "-n", str(NEW_TOKENS), "-t", str(os.cpu_count()), "-o", "json"]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)[0]["avg_ts"]
