import sys
from collections.abc import Iterator
from typing import Annotated

from typer import Argument, Option

from sproutlm.cli import options


def chat(
    question: Annotated[str | None, Argument(help="Answer this and exit; none starts a conversation.")] = None,
    model: options.Model = options.LAST_MODEL,
    system: Annotated[str | None, Option(help="A system prompt.")] = None,
    history: Annotated[
        bool | None, Option(help="Show the model earlier turns. By default, unless it knows only the built-in tasks.")
    ] = None,
    max_new_tokens: options.MaxNewTokens = 300,
    temperature: options.Temperature = 0.0,
    top_k: options.TopK = 0,
    top_p: options.TopP = 1.0,
    seed: options.Seed = None,
    device: options.Device = "auto",
) -> None:
    """Ask a model questions."""
    from sproutlm.api import Message, Sampling, load

    sampling, loaded = Sampling(max_new_tokens, temperature, top_k, top_p), load(model, device)
    if history is None:  # the built-in tasks have one turn, and a second confuses a model that knows no more
        origins = {record["origin"] for record in loaded.history}
        history = bool(origins - {"corpus", "built-in"}) or not origins
    turns = [Message(role="system", content=system)] if system else []
    for text in _questions() if question is None else [question]:
        asked = [*turns, Message(role="user", content=text)]
        answer = options.show(loaded.stream_chat(asked, sampling, options.seed_or_random(seed)))
        if history:
            turns = [*asked, Message(role="assistant", content=answer)]


def _questions() -> Iterator[str]:
    if is_terminal := sys.stdin.isatty():
        print("Type a question. Ctrl-D or Ctrl-C ends the chat.")
    while True:
        try:
            if text := input("> " if is_terminal else "").strip():
                yield text
        except EOFError:
            return
