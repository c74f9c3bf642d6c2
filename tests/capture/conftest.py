import subprocess

import pytest

from tests.capture.helpers import PROGRAMS, Server, tls_server_context
from tracerig import toolchains


@pytest.fixture(scope="session")
def server_context():
    return tls_server_context()


@pytest.fixture
def server(server_context):
    with Server(server_context) as running:
        yield running


@pytest.fixture(scope="session")
def compiled(tmp_path_factory):
    """Compiles programs/NAME.c, once."""
    folder = tmp_path_factory.mktemp("programs")
    cc = toolchains.tool("cc")

    def compile_once(name, *flags):
        if not (folder / name).exists():
            command = [
                cc.path,
                "-O1",
                "-Wall",
                "-Werror",
                "-pthread",
                PROGRAMS / f"{name}.c",
                "-o",
                folder / name,
            ]
            subprocess.run([*command, *flags], check=True, env=cc.environment())
        return folder / name

    return compile_once
