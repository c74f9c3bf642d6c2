"""A throwaway certificate authority, whose private keys never leave memory."""

import ctypes
import hashlib
import os
import secrets
import ssl
from pathlib import Path

import trustme
from cryptography import x509

from tracerig.model.script import Script

_LOCAL_NAMES = ("localhost", "127.0.0.1", "::1")
_ALPN = {"auto": ["h2", "http/1.1"], "1.1": ["http/1.1"], "2": ["h2"]}
_MFD_CLOEXEC = 1


class Authority:
    def __init__(self, script: Script, address: str) -> None:
        # In lower case with single spaces, a name is already in the form that OpenSSL hashes.
        self._ca = trustme.CA(organization_name="tracerig", organization_unit_name=secrets.token_hex(8))
        self._alpn = _ALPN[script.http]
        self._names = (*_LOCAL_NAMES, address)
        self._contexts = dict.fromkeys(self._names, self._issue())

    def publish(self, folder: Path) -> tuple[Path, Path]:
        """Write the CA's certificate as a file, and as a hashed folder for SSL_CERT_DIR."""
        pem = self._ca.cert_pem.bytes()
        file, hashed = folder / "ca.pem", folder / "ca"
        hashed.mkdir(parents=True, exist_ok=True)
        if file.exists():
            for stale in hashed.glob("*.0"):
                if stale.read_bytes() == file.read_bytes():
                    stale.unlink()
        file.write_bytes(pem)
        (hashed / f"{_subject_hash(pem):08x}.0").write_bytes(pem)
        return file, hashed

    def context(self, host: str = "localhost") -> ssl.SSLContext:
        """A certificate for this machine and for `host`, the target of a tunnel."""
        if host not in self._contexts:
            try:
                self._contexts[host] = self._issue(host)
            except ValueError:  # no certificate can hold that name
                return self.context()
        return self._contexts[host]

    def _issue(self, *names: str) -> ssl.SSLContext:
        leaf = self._ca.issue_cert(*dict.fromkeys([*names, *self._names]))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_alpn_protocols(self._alpn)
        # The ssl module loads a key only from a path.
        with open(_file_in_memory(), "wb", buffering=0) as memory:
            memory.write(leaf.private_key_and_cert_chain_pem.bytes())
            context.load_cert_chain(f"/proc/self/fd/{memory.fileno()}")
        return context


def _file_in_memory() -> int:
    """A Python that was built for an old glibc, as conda-forge's is, has no os.memfd_create."""
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(b"certificate", _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


def _subject_hash(pem: bytes) -> int:
    names = x509.load_pem_x509_certificate(pem).subject.public_bytes()[2:]  # without the SEQUENCE header
    return int.from_bytes(hashlib.sha1(names, usedforsecurity=False).digest()[:4], "little")
