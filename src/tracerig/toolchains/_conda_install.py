"""`_conda_install.py SPEC PREFIX CACHE`. A process of its own, since rattler cannot be interrupted."""

import asyncio
import os
import re
import shutil
import sys
from pathlib import Path

import rattler
from rattler.config import Config


def _channel() -> rattler.Channel:
    """conda-forge, at the mirror that conda's own settings name if they name one."""
    alias = os.environ.get("CONDA_CHANNEL_ALIAS")
    for file in (os.environ.get("CONDARC", ""), os.path.expanduser("~/.condarc"), "/etc/conda/.condarc"):
        if not alias and os.path.isfile(file) and os.access(file, os.R_OK):
            line = re.search(r"^channel_alias:\s*['\"]?([^\s'\"]+)", Path(file).read_text("utf-8"), re.M)
            alias = line[1] if line else None
    settings = rattler.ChannelConfig(alias.rstrip("/") + "/") if alias else rattler.ChannelConfig()
    return rattler.Channel("conda-forge", settings)


async def _install(spec: str, prefix: Path, cache: Path) -> None:
    config = Config.load_from_default_locations("pixi")
    client = rattler.Client.from_config(config)
    records = await rattler.solve(
        [_channel()],
        [spec],
        gateway=rattler.Gateway.from_config(config, cache / "repodata", client),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    print(*(record.file_name for record in records), sep="\n", flush=True)
    # In the prefix, so that packages that were half unpacked go with it when the install is cut short.
    packages = prefix / ".packages"
    await rattler.install(
        records, prefix, packages, execute_link_scripts=False, show_progress=False, client=client
    )
    shutil.rmtree(packages)


if __name__ == "__main__":
    code = 0
    try:
        asyncio.run(_install(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])))
    except Exception as error:
        print(f"{type(error).__name__}: {error}", flush=True)
        code = 1
    # rattler's threads are still running, and must not meet an interpreter that is shutting down.
    os._exit(code)
