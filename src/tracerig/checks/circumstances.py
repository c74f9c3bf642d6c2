"""When and where something happened. Every bound on a time is one of cause and effect."""

from typing import Literal
from urllib.parse import urlsplit

from tracerig.checks.comparison import Comparison
from tracerig.model.evidence import Server
from tracerig.model.ledger import Connection, Exchange, Times

# Some runtimes count in whole milliseconds.
CLOCK_NS = 2_000_000
# A tracer may date a write by its return, which can come after the provider has read it.
LATE_NS = 100_000_000
_LOOPBACK = {"127.0.0.1", "::1", "localhost"}
Interval = tuple[int | None, int | None]
Window = tuple[int, int] | None


class Clock:
    """The start and the end that one action or span claims."""

    def __init__(self, into: Comparison, holder: str, claimed: Interval) -> None:
        self._into, self._holder = into, holder
        self._times = dict(zip(("start", "end"), claimed, strict=True))

    def not_before(self, which: Literal["start", "end"], moment: int | None, what: str) -> None:
        if moment and (time := self._times[which]) is not None and time < moment - CLOCK_NS:
            self._fault(which, f"is {_seconds(moment - time)} before {what}")

    def not_after(
        self, which: Literal["start", "end"], moment: int | None, what: str, slack: int = CLOCK_NS
    ) -> None:
        if moment and (time := self._times[which]) is not None and time > moment + slack:
            self._fault(which, f"is {_seconds(time - moment)} after {what}")

    def within(self, window: Window) -> None:
        for which in "start", "end":
            self.not_before(which, window and window[0], "the workload was launched")
            self.not_after(which, window and window[1], "the run was over")
        self.not_before("end", self._times["start"], "the start")

    def began_asking(self, times: Times | None) -> None:
        self.not_after("start", times.asked if times else None, "the provider had the whole request", LATE_NS)

    def began_hearing(self, times: Times | None) -> None:
        self.not_before("start", times.reply_began if times else None, "the provider began its reply")

    def heard_all(self, times: Times | None) -> None:
        self.not_before("end", times.reply_ended if times else None, "the provider finished its reply")

    def _fault(self, which: Literal["start", "end"], because: str) -> None:
        self._into.fault(self._holder, f"{which} time", because)
        self._times[which] = None  # one reason is enough


def compare_server(
    into: Comparison, holder: str, seen: Server | None, exchange: Exchange, connection: Connection
) -> None:
    """The name that the request used is right, and so is the address that its socket went to."""
    seen = seen or Server()
    named = _named(exchange, connection)
    if named.host:
        host = seen.host and seen.host.strip("[]").lower()
        into.offer(holder, "server", named.host, host, host in _LOOPBACK)
    # Behind a tunnel, an older ledger knows only the proxy's port.
    if connection.server_port and (named.port or not connection.tunnel):
        into.offer(holder, "server port", connection.server_port, seen.port, seen.port == named.port)


def ports_of(connection: Connection) -> set[int | None]:
    return {connection.server_port, *(_named(each, connection).port for each in connection.exchanges)} - {
        None
    }


def _named(exchange: Exchange, connection: Connection) -> Server:
    try:
        parts = urlsplit(f"//{exchange.authority or ''}")
        port = parts.port or (443 if connection.tls else 80)
    except ValueError:
        return Server()
    return Server(host=parts.hostname, port=port) if parts.hostname else Server()


def _seconds(nanoseconds: int) -> str:
    return f"{nanoseconds // 10**9:,}.{nanoseconds // 10**6 % 1000:03} s"
