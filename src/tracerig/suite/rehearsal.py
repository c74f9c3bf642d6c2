"""One real HTTPS call to a real provider, which needs no build. It shows whether a case could run."""

import subprocess
import sys
import tempfile
from pathlib import Path

from tracerig.errors import TracerigError
from tracerig.process import Network, clean_environment, complete, python_module
from tracerig.provider import Provider

_SECONDS = 120
_PROBE_ADVICE = (
    "A probe is written into the traced program's code, which SELinux, or a kernel that is locked down, may "
    "forbid. `tracerig probes` shows whether this Python's TLS library is one that tracerig knows."
)


def rehearse(network: Network, *, traced: bool) -> None:
    """Raises TracerigError unless the call is answered and, if `traced`, read by the built-in tracer."""
    with (
        tempfile.TemporaryDirectory(prefix="tracerig-") as scratch,
        Provider(folder=Path(scratch, "provider"), network=network) as provider,
    ):
        client = [sys.executable, "-I", "-S", str(Path(__file__).with_name("_plain_client.py"))]
        command = [*client, provider.tls_base_url, str(provider.ca_file), "tracerig-model", "Hello"]
        if traced:
            command[:0] = [*python_module("tracerig"), "trace", "--output=trace.db", "--expect-calls=1", "--"]
        env = clean_environment(Path(scratch, "home")) | {"OPENAI_API_KEY": "dummy"}
        subject = "the traced call" if traced else "a call to the provider"
        try:
            done = complete(command, timeout=_SECONDS, env=env, cwd=Path(scratch), network=network)
        except subprocess.TimeoutExpired:
            raise TracerigError(f"{subject} took over {_SECONDS} s.", "Check the machine's load.") from None
    if done.returncode or done.stdout.split()[-1:] != [b"200"]:
        advice = _PROBE_ADVICE if traced else f"Check that {sys.executable} has a working ssl module."
        raise TracerigError(f"{subject} failed:\n{done.complaint}", advice)
