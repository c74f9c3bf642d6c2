"""Provisioning a toolchain or a library from conda-forge, with no root."""

import os
import sys
from pathlib import Path

from tracerig.errors import InputError, suggest
from tracerig.toolchains.cache import Cache
from tracerig.toolchains.job import Job

_SETTING = "TRACERIG_PROVISION"
_PACKAGES = {
    "actionlint": "actionlint",
    "cargo": "rust",
    "gnutls": "gnutls 3.*",
    # The other build brings a C compiler of its own. This one does cgo with the machine's.
    "go": "go-nocgo",
    "java": "openjdk 21.*",
    "mvn": "maven 3.*",
    "node": "nodejs >=22.19,<23",
    "nss": "nss 3.*",
    "openssl": "openssl 3.*",
    "python": "python 3.12.*",
}


def forced(name: str) -> bool:
    """Whether the user has asked for `name` to be provisioned even if the machine has it."""
    words = os.environ.get(_SETTING, "").replace(",", " ").split()
    known = ["all", *_PACKAGES]
    for word in words:
        if word not in known:
            raise InputError(f"{_SETTING} names '{word}', which is never provisioned.", suggest(word, known))
    return name in words or "all" in words


def prefix(name: str, cache: Cache) -> Path:
    """A folder with bin/, include/ and lib/ that holds `name` and what it needs."""

    def install(job: Job) -> None:
        script = Path(__file__).with_name("_conda_install.py")
        job.run([sys.executable, "-P", script, _PACKAGES[name], job.folder, cache.root / "conda"])

    return cache.entry(name, _PACKAGES[name], install, title=f"{name} from conda-forge", provisions=True)
