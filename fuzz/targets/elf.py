"""Headers, segments, symbols and relocations: the ELF reader, and the finder that goes by names."""

from collections.abc import Iterator

from fuzz.binaries import FIXED, MOVABLE, compiled, plans_in
from tests.probes.helpers import OPENSSL, stand_ins, without_sections

_WRAPPER = "long gnutls_record_send(void *c, char *b, long n) { return gnutls_record_send2(c, b, n); }"
_SOURCE = stand_ins(*OPENSSL, "SSL_sendfile", "gnutls_record_send2", "PR_Read") + _WRAPPER


def seeds() -> Iterator[bytes]:
    for flags in ((*FIXED, "-rdynamic"), MOVABLE, (*MOVABLE, "-fno-plt")):
        file = compiled(_SOURCE, "-fno-inline", *flags)
        assert plans_in(file.read_bytes())
        yield file.read_bytes()
        yield without_sections(file).read_bytes()


def run(data: bytes) -> None:
    plans_in(data)
