"""What to run, and how."""

import math
import os
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, get_args

from tracerig.agents.turn import LINGER_SECONDS, TURN_SECONDS
from tracerig.agents.vendors import find_vendor
from tracerig.errors import InputError, suggest

Scenario = Literal["fresh", "resume", "parallel", "stop"]
SCENARIOS: tuple[Scenario, ...] = get_args(Scenario)
LIVE_SWITCH = "TRACERIG_VENDOR_CANARY"


@dataclass(frozen=True)
class Options:
    vendor: str
    scenarios: tuple[Scenario, ...] = SCENARIOS
    # The user's own CLI, sign-in and provider.
    live: bool = False
    # A release, "latest" or a program. By default the recipe's.
    version: str | None = None
    # The file that PATH must resolve the vendor's command to. That file is then the one that runs.
    launcher: Path | None = None
    # For the CLI. They may hold secrets, so no report has them.
    args: tuple[str, ...] = field(default=(), repr=False)
    # The HTTP status with which the local provider refuses every call.
    fault: int | None = None
    # For the reports and the ledgers. With none, nothing is written.
    out: Path | None = None
    debug_log: Path | None = None
    seed: int = field(default_factory=lambda: secrets.randbelow(1 << 32))
    turn_seconds: float = TURN_SECONDS
    linger_seconds: float = LINGER_SECONDS
    on_progress: Callable[[str], None] = lambda _: None

    def __post_init__(self) -> None:
        find_vendor(self.vendor)
        for name in self.scenarios or ("",):
            if name not in SCENARIOS:
                raise InputError(f"there is no scenario '{name}'.", suggest(name, SCENARIOS))
        if not 0 < self.turn_seconds < math.inf:
            raise InputError(f"a turn cannot have {self.turn_seconds:g} seconds.", "Give a number above 0.")
        if self.fault is not None and (self.live or not 400 <= self.fault <= 599):
            raise InputError(
                "a fault is an error status of the local provider.", "Give 400 to 599, without --live."
            )
        if self.version is not None and (self.live or self.launcher):
            raise InputError(
                "--live and --launcher run the CLI on PATH, whatever its release.", "Drop --version."
            )
        if self.launcher and not self.launcher.is_file():
            raise InputError(
                f"the launcher {self.launcher} is not a file.", "Give the path of the CLI's command."
            )
        if self.live and os.environ.get(LIVE_SWITCH) != "1":
            raise InputError(
                "a live canary uses your signed-in CLI, and its turns are billed to you.",
                f"Set {LIVE_SWITCH}=1 to allow that.",
            )
