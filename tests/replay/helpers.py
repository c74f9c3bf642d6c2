"""Records a command against the provider, in a network of its own, and replays it once that is gone."""

import subprocess
import sys
from pathlib import Path

from tracerig.model.script import Script
from tracerig.model.template import expand
from tracerig.process import Network, Tree, clean_environment, tracing
from tracerig.provider import Provider

AGENT = [sys.executable, "-I", str(Path(__file__).with_name("agent.py"))]
KEY = "sk-Zq7vK2mW9xR4tB8nL5cJ3hF6recorded"


class Place:
    """A working folder and a HOME. Files are written by their paths from `folder`."""

    def __init__(self, folder, files=None, bin_dirs=()):
        self.folder, self.work = folder, folder / "work"
        self.work.mkdir(parents=True)
        self.env = clean_environment(folder / "home", bin_dirs)
        self.files = files or {}
        self.trace = folder / "trace.db"

    def write(self, known):
        for name, text in expand(self.files, known).items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text)

    def record(self, script, argv, env=None):
        """Returns what the command printed, and the placeholders that it was given."""
        with Network() as network, Provider(script or Script(), network=network) as provider:
            assert network.isolated, network.reason
            known = {"url": provider.url(tls=True), "plain": provider.base_url, "ca": str(provider.ca_file)}
            self.write(known)
            usual = {"OPENAI_BASE_URL": "${url}/v1", "SSL_CERT_FILE": "${ca}", "OPENAI_API_KEY": KEY}
            env = self.env | expand(usual if env is None else env, known)
            command = [*tracing(self.trace, "agent"), *expand(argv, known)]
            with (
                (self.folder / "stdout").open("wb") as stdout,
                Tree(command, env=env, cwd=self.work, network=network, stdout=stdout) as tree,
            ):
                self.returncode = tree.wait()
        self.stdout, self.known = (self.folder / "stdout").read_text(), known
        return self

    def replay(self, file, argv, *flags, env=None, known=None):
        self.write(known or {})
        command = [sys.executable, "-m", "tracerig", "replay", str(file), *map(str, flags), "--"]
        return subprocess.run(
            [*command, *expand(argv, known or {})],
            env=self.env | (env or {}),
            cwd=self.work,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
