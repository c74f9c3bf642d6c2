"""BoringSSL with no symbols, as in Bun. Each error report cites its source file and a public reason code."""

from collections.abc import Iterator

from iced_x86 import Register

from tracerig.recorder.probes import x86
from tracerig.recorder.probes.elf import Elf, Function
from tracerig.recorder.probes.finders import structure
from tracerig.recorder.probes.finders.found import Found
from tracerig.recorder.probes.plan import Point

# From <openssl/err.h> and <openssl/ssl.h>.
_SHOULD_NOT_HAVE_BEEN_CALLED = 66
_BAD_LENGTH = 111
_HANDSHAKE_FAILURE = 215
_UNINITIALIZED = 226
# Reading and writing both drive the handshake. Either number alone turns up as a line number.
_DRIVES_HANDSHAKE = {_UNINITIALIZED, _HANDSHAKE_FAILURE}
# Anything longer is some caller with SSL_read inlined, whose arguments are others.
_LONGEST_WRAPPER = 1024

_API_FILE, _RECORDS_FILE = b"ssl_lib.cc", b"s3_pkt.cc"
# SSL_PROTOCOL_METHOD begins: is_dtls, ssl_new, ssl_free.
_IS_DTLS, _SSL_FREE = -8, 8


def find(elf: Elf) -> Iterator[Found]:
    # A program can hold several copies of the library, each built in a folder of its own.
    for address, path in structure.strings_ending(elf, _API_FILE):
        reasons = {each: x86.constants(elf, each) for each in structure.citing(elf, [address])[address]}
        drivers = {each: codes for each, codes in reasons.items() if codes >= _DRIVES_HANDSHAKE}
        write = _write(elf, drivers)
        read = _read(elf, reasons, {each.address for each in drivers if each != write})
        if write and read and structure.is_entry(elf, write) and structure.is_entry(elf, read):
            points = (
                structure.point(elf, "SSL_write", write.address, "outbound", "returns-int"),
                structure.point(elf, "SSL_read", read.address, "inbound", "returns-int"),
                *_free(elf, path.removesuffix(_API_FILE) + _RECORDS_FILE),
            )
            yield Found("boringssl", "boringssl-static", points)


def _write(elf: Elf, drivers: dict[Function, set[int]]) -> Function | None:
    matches = [each for each in drivers if _takes_buffer(elf, each)]
    if len(matches) > 1:
        # SSL_read has ssl_read_impl inline. Only writing checks a length.
        matches = [each for each in matches if _BAD_LENGTH in drivers[each]]
    return matches[0] if len(matches) == 1 else None


def _read(elf: Elf, reasons: dict[Function, set[int]], readers: set[int]) -> Function | None:
    """SSL_read refuses a QUIC connection, then calls ssl_read_impl or holds it inline."""

    def reads(function: Function) -> bool:
        is_wrapper = function.size < _LONGEST_WRAPPER and not readers.isdisjoint(x86.callees(elf, function))
        return (is_wrapper or function.address in readers) and _takes_buffer(elf, function)

    matches = [
        each for each, codes in reasons.items() if _SHOULD_NOT_HAVE_BEEN_CALLED in codes and reads(each)
    ]
    # Where SSL_peek is there too, SSL_read is the same code and then consumes the bytes.
    return max(matches, key=lambda each: each.size) if 1 <= len(matches) <= 2 else None


def _takes_buffer(elf: Elf, function: Function) -> bool:
    return all(x86.uses_argument(elf, function, register) for register in (Register.RSI, Register.RDX))


def _free(elf: Elf, records_file: bytes) -> list[Point]:
    """SSL_free reports no error and may be inlined, but it calls tls_free through a table of methods."""
    for functions in structure.citing(elf, list(elf.search(records_file + b"\0"))).values():
        for write_app_data in (each for each in functions if _BAD_LENGTH in x86.constants(elf, each)):
            for table in structure.method_tables(elf, write_app_data):
                free = elf.pointer_at(table + _SSL_FREE)
                if elf.pointer_at(table + _IS_DTLS) == 0 and elf.is_code(free):
                    return [structure.point(elf, "tls_free", free, "control", "close")]
    return []
