"""The agent's Nostr key, and the one file in which it is ever written."""

import contextlib
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

# Of the longer way to write a secret.
KEY_LENGTH = 64


@dataclass(frozen=True)
class Identity:
    public: str
    secret: str = field(repr=False)
    # Of both ways to write the secret.
    pattern: re.Pattern[bytes] = field(repr=False)
    spellings: tuple[str, ...] = field(default=(), repr=False)

    @classmethod
    def parse(cls, text: str) -> Self:
        """From hex or `nsec1…`. Raises ValueError."""
        # Slow, and needed only with a key.
        from nostr_sdk import Keys, NostrSdkError  # type: ignore[import-untyped]

        try:
            keys = Keys.parse(text.strip())
        except NostrSdkError:
            raise ValueError("it is neither 64 hexadecimal digits nor an nsec") from None
        secret = keys.secret_key()
        spellings = secret.to_hex(), secret.to_bech32()
        pattern = re.compile("|".join(spellings).encode(), re.IGNORECASE)
        return cls(keys.public_key().to_hex(), secret.to_hex(), pattern, spellings)

    @contextlib.contextmanager
    def key_file(self) -> Iterator[Path]:
        """A private file that holds the secret until the block ends, or until this process is killed."""
        folder = Path(tempfile.mkdtemp(prefix="tracerig-key-"))
        try:
            # Its input ends when this process does, by SIGKILL too.
            with subprocess.Popen(
                ["/bin/sh", "-c", 'read -r _; exec rm -rf -- "$0"', folder],
                env={"PATH": os.pathsep.join([*os.get_exec_path(), os.defpath])},
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            ):
                path = folder / "nostr.key"
                with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
                    file.write(self.secret)
                yield path
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def conceal(data: bytes, identity: Identity | None) -> bytes:
    return identity.pattern.sub(b"***", data) if identity else data
