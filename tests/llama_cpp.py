import shutil
import subprocess
from contextlib import contextmanager, suppress

import pytest
import requests

from tests.projects import free_port, wait_until

needs_llama_cpp = pytest.mark.skipif(not shutil.which("llama-server"), reason="llama.cpp's llama-server is not on PATH")


@contextmanager
def llama_cpp(file):
    port = free_port()
    command = [
        "llama-server",
        "-m",
        file,
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "-t",
        "1",
        "-np",
        "1",
        "--jinja",
        "--offline",
    ]
    server = subprocess.Popen([*command, "-ctk", "f32", "-ctv", "f32", "-fa", "off"], stderr=subprocess.DEVNULL)

    def is_up():
        assert server.poll() is None, "llama.cpp refused the file"
        with suppress(requests.ConnectionError):
            return requests.get(f"http://127.0.0.1:{port}/health").ok

    try:
        wait_until(is_up)
        yield lambda route, **body: requests.post(f"http://127.0.0.1:{port}/{route}", json=body).json()
    finally:
        server.kill()
        server.wait()
