"""The keys and markers of one run, drawn from the seed, so that a saved run need not hold its key."""

import base64
import hashlib

from msgspec import Struct


class Identity(Struct, frozen=True):
    """What tells one client's traffic from another's."""

    key: str
    marker: str
    tool_marker: str


class Draw(Struct, frozen=True):
    workload: Identity
    bystander: Identity
    provider_seed: int


def draw(seed: int, case: str, run: str) -> Draw:
    def word(purpose: str, length: int) -> str:
        digest = hashlib.sha256(f"{seed}/{case}/{run}/{purpose}".encode()).digest()
        return base64.b32encode(digest).decode().lower()[:length]

    def identity(who: str) -> Identity:
        return Identity(
            key=f"sk-{word(f'{who} key', 40)}",
            marker=f"mark-{word(f'{who} marker', 12)}",
            tool_marker=f"tool-{word(f'{who} tool', 12)}",
        )

    return Draw(identity("workload"), identity("bystander"), int(word("provider", 8), 36))
