import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
MARKUP = "<img src=x onerror=\"document.title='ran'\"><script>document.title='ran'</script>"
needs_browser = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")


@contextmanager
def opened(url):
    """The page, which must load nothing from elsewhere, log no error and run none of MARKUP."""
    with sync_playwright() as playwright:
        page, faults = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-quic"]).new_page(), []
        page.on("pageerror", faults.append)
        page.on("request", lambda request: request.url.startswith((url, "data:")) or faults.append(request.url))
        page.goto(url)
        yield page
        assert faults == [] and page.title() != "ran"
