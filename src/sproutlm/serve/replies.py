"""One answer as it is generated, and OpenAI's two ways of wrapping it."""

import json
import threading
import time
import uuid
from collections.abc import Iterator
from typing import Any

from sproutlm.generate.engine import Completion, Engine
from sproutlm.generate.sampling import Sampling

# Clients take turns piece by piece, each in a batch of its own, so no answer depends on the others.
_TURN = threading.Lock()


class Reply:
    def __init__(
        self,
        model: str,
        is_chat: bool,
        engine: Engine,
        prompt: list[int],
        sampling: Sampling,
        seed: int,
        stops: list[str],
    ) -> None:
        self._is_chat, self._prompt_tokens = is_chat, len(prompt)
        self._events = engine.stream(prompt, sampling, seed, stops)
        identifier = f"{'chatcmpl' if is_chat else 'cmpl'}-{uuid.uuid4().hex}"
        self._head = {"id": identifier, "created": int(time.time()), "model": model}

    def whole(self) -> dict[str, Any]:
        *_, completion = self._in_turns()
        assert isinstance(completion, Completion)
        message = {"role": "assistant", "content": completion.text}
        choice = {"message": message} if self._is_chat else {"text": completion.text}
        return self._wrap(choice, completion, streamed=False) | self._usage(completion)

    def server_sent_events(self, with_usage: bool) -> Iterator[str]:
        for chunk in self._chunks(with_usage):
            yield f"data: {json.dumps(chunk)}\n\n"
        yield "data: [DONE]\n\n"

    def _chunks(self, with_usage: bool) -> Iterator[dict[str, Any]]:
        if self._is_chat:
            yield self._wrap({"delta": {"role": "assistant", "content": ""}}, None)
        for event in self._in_turns():
            text, completion = ("", event) if isinstance(event, Completion) else (event, None)
            chunk = self._wrap({"delta": {"content": text}} if self._is_chat else {"text": text}, completion)
            yield chunk
            if completion and with_usage:
                yield chunk | {"choices": []} | self._usage(completion)

    def _in_turns(self) -> Iterator[str | Completion]:
        while True:
            with _TURN:
                event = next(self._events, None)
            if event is None:
                return
            yield event

    def _wrap(self, choice: dict[str, Any], completion: Completion | None, streamed: bool = True) -> dict[str, Any]:
        kind = ("chat.completion.chunk" if streamed else "chat.completion") if self._is_chat else "text_completion"
        reason = completion and ("stop" if completion.finished else "length")
        return self._head | {
            "object": kind,
            "choices": [{"index": 0, "logprobs": None, "finish_reason": reason, **choice}],
        }

    def _usage(self, completion: Completion) -> dict[str, Any]:
        counts = {"prompt_tokens": self._prompt_tokens, "completion_tokens": len(completion.ids)}
        return {"usage": counts | {"total_tokens": sum(counts.values())}}
