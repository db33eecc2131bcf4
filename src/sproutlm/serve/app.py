"""The routes, their limits, and errors in OpenAI's form."""

import secrets
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse, StreamingResponse
from starlette.exceptions import HTTPException

from sproutlm.api import LanguageModel, Message, Sampling, UserError
from sproutlm.serve.replies import Reply
from sproutlm.serve.requests import ChatRequest, Generation, TextRequest

MAX_REQUEST_BYTES = 2**20
DEFAULT_NEW_TOKENS = 200
LOOPBACK_NAMES = ("127.0.0.1", "localhost", "::1")


def create_app(models: dict[str, LanguageModel], max_new_tokens: int, loopback_only: bool = True) -> FastAPI:
    app = FastAPI(openapi_url=None)  # its documentation pages would load scripts from a CDN
    _add_guards(app, loopback_only)

    def find(name: str) -> LanguageModel:
        if name not in models:
            raise HTTPException(404, f"There is no model {name!r}. The models are: {', '.join(models)}.")
        return models[name]

    def answer(request: Generation, prompt: list[int], wanted_tokens: int | None) -> Response:
        model = find(request.model)
        if len(prompt) > (context := model.model.config.max_positions):
            raise UserError(f"The prompt has {len(prompt):,} tokens, and this model's context is {context:,}.")
        if wanted_tokens and wanted_tokens > max_new_tokens:
            raise UserError(f"max_tokens is {wanted_tokens}, and this server allows at most {max_new_tokens}.")
        temperature = 1.0 if request.temperature is None else request.temperature
        new_tokens = wanted_tokens or min(DEFAULT_NEW_TOKENS, max_new_tokens)
        sampling = Sampling(new_tokens, temperature, request.top_k, request.top_p or 1.0)
        seed = secrets.randbits(63) if request.seed is None else request.seed
        reply = Reply(
            request.model, isinstance(request, ChatRequest), model.engine, prompt, sampling, seed, request.stops
        )
        if not request.stream:
            return JSONResponse(reply.whole())
        with_usage = bool(request.stream_options and request.stream_options.include_usage)
        return StreamingResponse(reply.server_sent_events(with_usage), media_type="text/event-stream")

    @app.get("/")
    def page() -> Response:
        return FileResponse(Path(__file__).with_name("page.html"))

    @app.get("/v1/models")
    def list_models() -> dict[str, Any]:
        return {
            "object": "list",
            "data": [{"id": name, "object": "model", "created": 0, "owned_by": "sproutlm"} for name in models],
        }

    @app.post("/v1/completions")
    def complete(request: TextRequest) -> Response:
        return answer(request, find(request.model).tokenizer.encode_prompt(request.prompt), request.max_tokens)

    @app.post("/v1/chat/completions")
    def chat(request: ChatRequest) -> Response:
        turns = [Message(role=turn.role.replace("developer", "system"), content=turn.text) for turn in request.messages]
        prompt = find(request.model).tokenizer.encode_chat(turns)
        return answer(request, prompt, request.max_completion_tokens or request.max_tokens)

    return app


def _error(status: int, message: str, param: str | None = None) -> Response:
    message = message.encode(errors="replace").decode()  # it may quote the client's broken text
    return JSONResponse(
        {"error": {"message": message, "type": "invalid_request_error", "param": param, "code": None}}, status
    )


def _add_guards(app: FastAPI, loopback_only: bool) -> None:
    @app.middleware("http")
    async def check_headers(request: Request, proceed: Callable[[Request], Awaitable[Response]]) -> Response:
        if loopback_only and request.url.hostname not in LOOPBACK_NAMES:  # a web page can point its own name here
            return _error(403, "This server answers only as localhost. Start it with --host to open it to others.")
        if "transfer-encoding" in request.headers:
            return _error(411, "A request must state its Content-Length.")
        if int(request.headers.get("content-length", 0)) > MAX_REQUEST_BYTES:
            return _error(413, f"A request may have at most {MAX_REQUEST_BYTES:,} bytes.")
        return await proceed(request)

    @app.exception_handler(RequestValidationError)
    def invalid(_: Request, error: RequestValidationError) -> Response:
        problem = error.errors()[0]
        param = ".".join(map(str, problem["loc"][1:])) if problem["type"] != "json_invalid" else ""
        message = "this option is not supported" if problem["type"] == "extra_forbidden" else problem["msg"]
        return _error(400, f"{param or 'body'}: {message}", ascii(param)[1:-1] or None)

    app.exception_handler(UserError)(lambda _, error: _error(400, str(error)))
    app.exception_handler(HTTPException)(lambda _, error: _error(error.status_code, error.detail))
