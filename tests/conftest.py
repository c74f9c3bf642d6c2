import os
import shutil
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def corpus():
    """The folder of recorded exchanges, HPACK stories and the ACP schema."""
    folder = os.environ.get("TRACERIG_CORPUS")
    if not folder:
        pytest.skip("set TRACERIG_CORPUS to the folder of recorded exchanges")
    return Path(folder)


@pytest.fixture(scope="module")
def browser():
    """Headless Chromium, from PATH."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("install Chromium to test the pages")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])
