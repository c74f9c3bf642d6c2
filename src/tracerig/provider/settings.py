"""How one run of the provider is set up."""

import os
import re
from pathlib import Path

from msgspec import Struct

from tracerig.errors import InputError, MissingPrerequisite
from tracerig.model.script import Script


def is_local(url: str) -> bool:
    """Whether it names a plain-HTTP server on loopback."""
    return bool(re.match(r"http://(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?(/|$)", url, re.IGNORECASE))


class Upstream(Struct, frozen=True, kw_only=True):
    """The real provider behind forward mode. Each field is a flag of `tracerig provider`."""

    base_url: str = "https://api.deepseek.com"
    # The variable that holds the real key.
    api_key_env: str = "DEEPSEEK_API_KEY"
    # By default the real key goes wherever the client put its own.
    auth_header_name: str | None = None
    auth_scheme: str | None = None
    timeout_seconds: float = 120.0

    def read_key(self) -> str:
        variable = self.api_key_env
        # It may be the key itself, so it is not shown.
        if not re.fullmatch(r"[A-Za-z_]\w*", variable, re.ASCII):
            raise InputError(
                "--upstream-api-key-env takes the name of a variable.", "Give the name, not the key."
            )
        key = os.environ.get(variable, "").strip()
        # A server on this machine needs no key, and is not given one that is meant for the default upstream.
        if is_local(self.base_url) and variable == Upstream().api_key_env:
            return ""
        if not key:
            raise MissingPrerequisite(
                f"forward mode needs the upstream's key in {variable}, which is not set.",
                "Export it, or name another variable with --upstream-api-key-env.",
            )
        if not re.fullmatch(r"[!-~]+", key):
            raise InputError(f"{variable} holds characters that no key has.", "Set it to the key alone.")
        return key


class Settings(Struct, frozen=True, kw_only=True):
    script: Script
    # A file, or the descriptor of a socket.
    ledger: Path | int | None = None
    cert_dir: Path | None = None
    net_pid: int | None = None
    upstream: Upstream | None = None
