"""From a command to the ELF file that ends up running, by reading scripts and never running them."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path
from string import Template

from tracerig.errors import InputError
from tracerig.recorder.probes.elf import is_elf

_SCRIPT_LIMIT = 1 << 16
# No path is longer. The bound keeps `A=$A$A`, and the search for a script's own folder, cheap.
_LONGEST_LINE = 4096
_SHELLS = {"sh", "ash", "bash", "dash", "ksh", "zsh"}
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)")
# The usual ways in which a script names its own folder.
_OWN_FOLDER = re.compile(
    r"(\$\(|`)(?>.*?\bdirname\b)(?>.*?(\$0|\$\{0\}|BASH_SOURCE)).*(\)|`)|\$\{0%/\*\}",
)
_ENV_OPTIONS_WITH_VALUE = {"-u", "--unset", "-C", "--chdir"}


def follow(command: str) -> list[Path]:
    """Each file on the way from a path or a name on PATH to an ELF file, which is the last."""
    chain = [_find(command)]
    while not _is_elf(chain[-1]):
        step = _next(chain[-1])
        if step.resolve() in (earlier.resolve() for earlier in chain):
            raise InputError(f"{step} leads back to itself.", "Name the real executable.")
        chain.append(step)
    return chain


def _find(command: str) -> Path:
    path = Path((None if "/" in command else shutil.which(command)) or command)
    if not os.path.exists(path):
        where = "does not exist" if "/" in command else "is not on PATH"
        raise InputError(f"'{command}' {where}.", "Name an executable, a script or a shared library.")
    if not path.is_file():
        raise InputError(f"{path} is not a file.", "Name an executable, a script or a shared library.")
    return path.absolute()


def _is_elf(path: Path) -> bool:
    with path.open("rb") as file:
        return is_elf(file)


def _next(script: Path) -> Path:
    if native := next(_npm_binaries(script.resolve()), None):
        return native
    if selected := _behind_pyenv_shim(script):
        return selected
    with script.open("rb") as file:
        first, *lines = os.fsdecode(file.read(_SCRIPT_LIMIT)).split("\n")
    interpreter = _without_env(first[2:].split()) if first.startswith("#!") else []
    if not interpreter:
        raise InputError(
            f"{script} is neither an ELF file nor a script with a #! line.",
            "Name an executable, a script or a shared library.",
        )
    command = _exec_command(script, lines) if Path(interpreter[0]).name in _SHELLS else []
    program, *arguments = command or interpreter
    if Path(program).name == "node" and arguments and os.path.isfile(arguments[0]):
        return next(_npm_binaries(Path(arguments[0]).resolve()), None) or _find(program)
    try:
        return _find(program)
    except InputError as error:
        raise InputError(f"{script} cannot run: {error.cause}", "Install it, or mend the script.") from None


def _without_env(words: list[str]) -> list[str]:
    """A command without a leading `env`, its options and its variables."""
    if not words or Path(words[0]).name != "env":
        return words
    rest = words[1:]
    while rest and (rest[0].startswith("-") or _ASSIGNMENT.match(rest[0])):
        rest = rest[2 if rest[0] in _ENV_OPTIONS_WITH_VALUE else 1 :]
    return rest


def _exec_command(script: Path, lines: list[str]) -> list[str]:
    """The first `exec` of a shell script that names a program which exists."""
    variables = dict(os.environ)
    for line in (line for line in lines if len(line) <= _LONGEST_LINE):
        folder = str((script.resolve() if re.search("readlink|realpath", line) else script).parent)
        try:
            words = shlex.split(_OWN_FOLDER.sub(folder.replace("\\", r"\\"), line), comments=True)
        except ValueError:
            continue
        words = [Template(word).safe_substitute(variables) for word in words if word != "export"]
        while words and (assignment := _ASSIGNMENT.fullmatch(words[0])):
            variables[assignment[1]] = assignment[2][:_LONGEST_LINE]
            del words[0]
        if words[:1] == ["exec"]:
            command = _without_env(words[3:] if words[1:2] == ["-a"] else words[1:])
            if command and shutil.which(command[0]):
                return command
    return []


def _behind_pyenv_shim(shim: Path) -> Path | None:
    """The program of the Python version that pyenv selects here."""
    root = shim.parent.parent
    if shim.parent.name != "shims" or not (root / "versions").is_dir():
        return None
    files = [*(folder / ".python-version" for folder in (Path.cwd(), *Path.cwd().parents)), root / "version"]
    chosen = (os.fsdecode(file.read_bytes()) for file in files if os.path.isfile(file))
    for version in (os.environ.get("PYENV_VERSION") or next(chosen, "")).replace(":", " ").split():
        if (program := root / "versions" / version / "bin" / shim.name).is_file():
            return program
    others = os.pathsep.join(folder for folder in os.get_exec_path() if Path(folder) != shim.parent)
    system = shutil.which(shim.name, path=others)
    return Path(system) if system else None


def _npm_binaries(launcher: Path) -> Iterator[Path]:
    """The native programs behind a package's `bin`. npm installs them as optional dependencies."""
    package = next((folder for folder in launcher.parents if (folder / "package.json").is_file()), None)
    if package is None:
        return
    commands = {
        name for name, file in _manifest(package, "bin").items() if _is_same_file(package / file, launcher)
    }
    # The plain build has the shortest name; -musl and -baseline are its variants.
    for dependency in sorted(_manifest(package, "optionalDependencies"), key=len):
        if "linux" not in dependency or not re.search("x64|x86[-_]64|amd64", dependency):
            continue
        for folder in (package, *package.parents):
            for file in sorted((folder / "node_modules" / dependency).rglob("*")):
                if file.name in commands and file.is_file() and _is_elf(file):
                    yield file


def _is_same_file(named: Path, file: Path) -> bool:
    return os.path.exists(named) and named.samefile(file)


def _manifest(package: Path, key: str) -> dict[str, str]:
    """One table of package.json. A lone string stands for an entry under the package's own name."""
    try:
        manifest = json.loads((package / "package.json").read_bytes())
        table = manifest[key]
        if isinstance(table, str):
            table = {Path(manifest["name"]).name: table}
        return {name: str(value) for name, value in table.items()}
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return {}
