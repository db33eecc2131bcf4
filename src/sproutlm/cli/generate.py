from itertools import chain
from typing import Annotated

from typer import Argument

from sproutlm.cli import options


def generate(
    prompt: Annotated[str, Argument(help="The text to continue; none starts a new document.")] = "",
    model: options.Model = options.BASE_MODEL,
    max_new_tokens: options.MaxNewTokens = 200,
    temperature: options.Temperature = 0.8,
    top_k: options.TopK = 0,
    top_p: options.TopP = 1.0,
    seed: options.Seed = None,
    device: options.Device = "auto",
) -> None:
    """Continue a text."""
    from sproutlm.api import Sampling, load

    sampling = Sampling(max_new_tokens, temperature, top_k, top_p)
    options.show(chain([prompt], load(model, device).stream(prompt, sampling, options.seed_or_random(seed))))
