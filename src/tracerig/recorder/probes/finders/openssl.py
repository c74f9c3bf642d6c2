"""OpenSSL 3 with no symbols. Each error report cites the name of the function that makes it."""

from collections.abc import Iterator

from iced_x86 import Register

from tracerig.recorder.probes import x86
from tracerig.recorder.probes.elf import Elf, Function
from tracerig.recorder.probes.finders import structure
from tracerig.recorder.probes.finders.found import Found
from tracerig.recorder.probes.plan import Convention, Point, PointDirection

# The function that every call passes through, and the public one that takes and returns an int.
_NAMES: dict[PointDirection, tuple[str, str]] = {
    "outbound": ("ssl_write_internal", "SSL_write"),
    "inbound": ("ssl_read_internal", "SSL_read"),
}
_METHOD = "ssl3_read_bytes"
# The one way past the internal functions.
_UNFOLLOWED = "SSL_sendfile"
# SSL_METHOD begins: version, flags, mask, then its functions. OpenSSL 3.2 changed their order.
_VERSION, _TLS_ANY_VERSION = -16, (0x10000).to_bytes(4, "little")
_SINCE_3_2 = b"ossl_ssl_connection_new_int\0"


def find(elf: Elf) -> Iterator[Found]:
    names = {
        address: name
        for name in (_METHOD, _UNFOLLOWED, *_NAMES["outbound"], *_NAMES["inbound"])
        for address in elf.search(name.encode() + b"\0")
    }
    citing: dict[str, set[Function]] = {}
    for address, functions in structure.citing(elf, names).items():
        citing.setdefault(names[address], set()).update(functions)
    outbound, inbound = (list(_points(elf, citing, direction)) for direction in _NAMES)
    if outbound and inbound:
        watched = (
            structure.point(elf, _UNFOLLOWED, function.address, "control", "candidate")
            for function in sorted(citing.get(_UNFOLLOWED, ()))
            if structure.is_entry(elf, function)
        )
        free = _free(elf, citing.get(_METHOD, set()))
        yield Found("openssl", "openssl-static", (*outbound, *inbound, *free, *watched))


def _points(elf: Elf, citing: dict[str, set[Function]], direction: PointDirection) -> Iterator[Point]:
    """The internal function, or each public one that the compiler copied it into."""
    internal, public = _NAMES[direction]
    for function in sorted(citing.get(internal, ())):
        # An error path that was split off cites the name too, but never reaches the SSL_METHOD.
        if not (x86.calls_through_pointer(elf, function) and structure.is_entry(elf, function)):
            continue
        if function in citing.get(public, ()):
            yield structure.point(elf, public, function.address, direction, "returns-int")
        else:
            # OpenSSL 3.3 put a flags argument before the count of bytes written.
            has_flags = x86.uses_argument(elf, function, Register.R8)
            convention: Convention = "count-at-r8" if has_flags else "count-at-rcx"
            yield structure.point(elf, internal, function.address, direction, convention)


def _free(elf: Elf, methods: set[Function]) -> list[Point]:
    """SSL_free reports no error, but it ends by calling the SSL_METHOD's own ssl_free."""
    symbol, slot = ("ossl_ssl_connection_free", 8) if elf.contains(_SINCE_3_2) else ("tls1_free", 16)
    for method in methods:
        for table in structure.method_tables(elf, method):
            free = elf.pointer_at(table + slot)
            if elf.read(table + _VERSION, 4) == _TLS_ANY_VERSION and elf.is_code(free):
                return [structure.point(elf, symbol, free, "control", "close")]
    return []
