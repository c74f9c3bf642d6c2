"""The states of streams and TLS sockets. Four small machines run side by side, and no two share a state.

Life is how a stream ends. Most end at their close. But Go's Read hands out what it has buffered even after
Close, so a Go client's stream lingers until a read has failed, which shows that the buffer is empty.
Tie is how well a TLS object's socket is known. Lengths only give a guess, and a write inside a probed call
is proof. A used object that writes to a second socket has moved: its address serves a new connection.
Claim is whether a socket can still be paired, and Cover whether a probe saw the data that it carried.
"""

from typing import Literal, TypeVar, cast

Life = Literal["open", "buffered", "drained", "lingering", "ended"]
Tie = Literal["untied", "guessed", "certain", "moved"]
Claim = Literal["free", "paired", "closed"]
Cover = Literal["handshake", "unseen", "seen", "reported"]
Cause = Literal[
    "go-request", "read", "read-failed", "close", "guess", "proof", "move", "data", "plaintext", "report"
]
_State = TypeVar("_State", Life, Tie, Claim, Cover)

_TRANSITIONS: dict[Life | Tie | Claim | Cover, dict[Cause, Life | Tie | Claim | Cover]] = {
    "open": {"go-request": "buffered", "close": "ended"},
    "buffered": {"read-failed": "drained", "close": "lingering"},
    "drained": {"read": "buffered", "close": "ended"},
    "lingering": {"read-failed": "ended"},
    "untied": {"guess": "guessed", "proof": "certain"},
    "guessed": {"proof": "certain", "move": "moved"},
    "certain": {"move": "moved"},
    "free": {"guess": "paired", "proof": "paired", "move": "paired", "close": "closed"},
    "paired": {"close": "closed"},
    "handshake": {"data": "unseen", "plaintext": "seen"},
    "unseen": {"plaintext": "seen", "report": "reported"},
}


def after(state: _State, cause: Cause) -> _State:
    """A cause that is not listed for a state leaves it as it is."""
    return cast(_State, _TRANSITIONS.get(state, {}).get(cause, state))
