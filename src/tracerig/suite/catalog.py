"""Finding cases by name or path."""

from collections.abc import Iterable
from pathlib import Path

from tracerig.errors import InputError, suggest
from tracerig.model.case import Case, load_case
from tracerig.paths import shipped


def all_cases() -> list[Case]:
    """The cases that ship with tracerig, by name."""
    return [load_case(folder) for folder in _shipped_folders().values()]


def find_cases(names: Iterable[str]) -> list[Case]:
    """Each name is a shipped case, or the path of a case's folder or file. No names: the default cases."""
    found: dict[str, Case] = {}
    for name in names:
        case = load_case(_locate(name))
        if found.setdefault(case.name, case).file != case.file:
            raise InputError(f"two cases are named '{case.name}'.", "Rename the folder of one.")
    return list(found.values()) or [case for case in all_cases() if case.default]


def _locate(name: str) -> Path:
    folders = _shipped_folders()
    if name in folders:
        return folders[name]
    if Path(name).exists() or "/" in name:
        return Path(name)
    raise InputError(
        f"there is no case '{name}'.", f"{suggest(name, folders)} `tracerig list` shows them all."
    )


def _shipped_folders() -> dict[str, Path]:
    return {file.parent.name: file.parent for file in sorted((shipped() / "cases").glob("*/case.toml"))}
