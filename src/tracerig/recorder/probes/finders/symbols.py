"""TLS libraries that kept their function names."""

from collections.abc import Iterator

from tracerig.recorder.probes import unfollowed
from tracerig.recorder.probes.elf import Elf, Function
from tracerig.recorder.probes.finders.found import Found
from tracerig.recorder.probes.plan import Convention, Point, PointDirection

_Api = dict[str, tuple[PointDirection, Convention]]
_WATCHED: tuple[PointDirection, Convention] = ("control", "candidate")

_OPENSSL: _Api = {
    "SSL_write": ("outbound", "returns-int"),
    "SSL_write_ex": ("outbound", "count-at-rcx"),
    "SSL_write_ex2": ("outbound", "count-at-r8"),
    "SSL_read": ("inbound", "returns-int"),
    "SSL_read_ex": ("inbound", "count-at-rcx"),
    "SSL_free": ("control", "close"),
    **dict.fromkeys(unfollowed.OPENSSL, _WATCHED),
}
_GNUTLS: _Api = {
    "gnutls_record_send": ("outbound", "returns-ssize"),
    "gnutls_record_send2": ("outbound", "returns-ssize"),
    "gnutls_record_recv": ("inbound", "returns-ssize"),
    "gnutls_record_recv_seq": ("inbound", "returns-ssize"),
    "gnutls_deinit": ("control", "close"),
    **dict.fromkeys(unfollowed.GNUTLS, _WATCHED),
}
_NSPR: _Api = {
    "PR_Write": ("outbound", "nspr"),
    "PR_Send": ("outbound", "nspr"),
    "PR_Read": ("inbound", "nspr"),
    "PR_Recv": ("inbound", "nspr"),
    "PR_Close": ("control", "close"),
    **dict.fromkeys(unfollowed.NSPR, _WATCHED),
}
# A JVM's reader of its own classes, among which are those of its TLS.
_JIMAGE: _Api = dict.fromkeys(("JIMAGE_FindResource", "JIMAGE_GetResource"), ("unknown", "candidate"))


def find(elf: Elf) -> Iterator[Found]:
    if points := _points(elf, _OPENSSL):
        # The two share their function names, but BoringSSL is written in C++.
        if elf.contains(b"ssl_lib.cc\0") and not elf.contains(b"ssl_lib.c\0"):
            yield Found("boringssl", "boringssl-symbols", points)
        else:
            yield Found("openssl", "openssl-symbols", points)
    if points := _points(elf, _GNUTLS):
        yield Found("gnutls", "gnutls-symbols", points)
    if points := _points(elf, _NSPR):
        yield Found("nss", "nss-nspr-symbols", points)
    if points := _points(elf, _JIMAGE):
        yield Found("jdk", "jdk-image-symbols", points)


def _points(elf: Elf, api: _Api) -> tuple[Point, ...]:
    defined: dict[Function, Point] = {}
    for name, (direction, convention) in api.items():
        if function := elf.function(name):
            offset = elf.offset(function.address)
            point = Point(
                symbol=name, offset=offset, direction=direction, convention=convention, size=function.size
            )
            defined.setdefault(function, point)
    if all(point.direction == "control" for point in defined.values()):
        return ()
    return tuple(point for function, point in defined.items() if not _is_wrapper(elf, function, defined))


def _is_wrapper(elf: Elf, function: Function, defined: dict[Function, Point]) -> bool:
    """Whether it hands its bytes to another probed function, which would record them a second time."""
    direction = defined[function].direction
    siblings = {other.address for other, point in defined.items() if point.direction == direction}
    if len(siblings) == 1 or direction == "control":
        return False
    from tracerig.recorder.probes.x86 import callees  # a file with no TLS never loads the decoder

    return not siblings.isdisjoint(callees(elf, function))
