import os
import shutil
import signal
from pathlib import Path

import pytest


def pytest_configure():
    # Tests of time limits name their own.
    os.environ.pop("TRACERIG_TIME_SCALE", None)
    # Under nohup or in a background job these are ignored, and the commands under test would inherit that.
    for number, usual in (
        (signal.SIGINT, signal.default_int_handler),
        (signal.SIGHUP, signal.SIG_DFL),
        (signal.SIGQUIT, signal.SIG_DFL),
    ):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, usual)


@pytest.fixture(scope="session")
def corpus():
    """The folder of recorded exchanges, HPACK stories and the ACP schema."""
    folder = os.environ.get("TRACERIG_CORPUS")
    if not folder:
        pytest.skip("set TRACERIG_CORPUS to the folder of recorded exchanges")
    if not Path(folder).is_dir():
        pytest.fail(
            f"TRACERIG_CORPUS is {folder}, which is not a folder. Correct it, or unset it.", pytrace=False
        )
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
