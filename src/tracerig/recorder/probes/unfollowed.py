"""Functions whose plaintext is not recorded. A call to one degrades the trace, so that no loss is silent."""

from tracerig.recorder.probes.hit import Hit

OPENSSL = ("SSL_sendfile", "SSL_write_early_data", "SSL_read_early_data")
GNUTLS = (
    *("gnutls_record_send_file", "gnutls_record_send_range", "gnutls_record_recv_packet"),
    *("gnutls_record_send_early_data", "gnutls_record_recv_early_data"),
)
NSPR = ("PR_Writev",)

# A PRFileDesc begins with its methods, and they with their kind. NSS's sockets are PR_DESC_LAYERED.
_LAYERED = (4).to_bytes(4, "little")


class Unfollowed:
    def __init__(self, path: str) -> None:
        self._path = path

    def hit(self, hit: Hit) -> None:
        symbol = hit.point.symbol
        if symbol in NSPR and not _is_layered(hit, hit.registers.rdi):
            return  # a file, a pipe or a plain socket
        hit.degrade(f"it called {symbol} in {self._path}, which is not followed, so bytes may be missing.")
        hit.retire(hit.point)


def _is_layered(hit: Hit, descriptor: int) -> bool:
    methods = int.from_bytes(hit.read(descriptor, 8), "little")
    return hit.read(methods, len(_LAYERED)) == _LAYERED
