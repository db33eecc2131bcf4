"""Turn Ctrl-C and SIGTERM into a request, so that the loop can stop between steps and save."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    requested = threading.Event()
    previous = {kind: signal.signal(kind, lambda *_: requested.set()) for kind in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield requested
    finally:
        for kind, handler in previous.items():
            signal.signal(kind, handler)
