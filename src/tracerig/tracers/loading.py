"""Reading a tracer's file, and finding every mistake that shows before a run."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import msgspec

from tracerig.errors import InputError, suggest
from tracerig.model import settings, template
from tracerig.model.case import BUILD, OF_THE_PROVIDER, Case, Run, load_case
from tracerig.model.known import FILE as KNOWN_FAILURES
from tracerig.model.known import read_known_failures
from tracerig.paths import shipped
from tracerig.tracers.spec import Settings, Spec

FREE_PORT, VAR, PID = "free_port.", "var.", "pid"
# Stands for several words, so it can only be a word of a command by itself.
TRACERIG = "${tracerig}"
_ALWAYS = ("here", "dir", "cache", "python")
_IN_A_RUN = (*OF_THE_PROVIDER, "scheme", "scratch", "case", "run", "case_dir", "workloads")
_COMMANDS = (
    *("version", "require", "probe", "setup", "wrap", "attach"),
    *("daemon.start", "daemon.ready_command", "daemon.stop", "evidence.collect"),
)


def load_spec(file: Path, recipes: Collection[str], cases: Iterable[Case], known: Path | None = None) -> Spec:
    """`recipes` are what ${build.NAME} may name, and `cases` are known besides the shipped ones."""
    spec = settings.convert(settings.read_toml(file), Spec, file)
    texts = {target: settings.read_text(file.parent / name) for target, name in spec.files.items()}
    beside = file.parent / KNOWN_FAILURES
    accepted = read_known_failures(known or beside) if known or beside.exists() else {}
    spec = msgspec.structs.replace(spec, files=texts, known_failures=spec.known_failures | accepted)
    try:
        _check_shape(spec)
        for key, name in ("release", spec.release), ("node.project", spec.node and spec.node.project):
            if name and name not in recipes:
                raise InputError(f"`{key}` names '{name}', which is no recipe.", suggest(name, recipes))
        _check_placeholders(spec, recipes)
        _check_cases(spec, file.parent, cases)
    except InputError as error:
        raise InputError(f"{file}: {error.cause}", error.next_step) from error
    return spec


def named(value: object, prefix: str = "") -> set[str]:
    """The placeholders that begin with `prefix` anywhere in `value`, without that prefix."""
    names = template.names(msgspec.to_builtins(value))
    return {name.removeprefix(prefix) for name in names if name.startswith(prefix)}


def _check_shape(spec: Spec) -> None:
    if not (spec.evidence.file or spec.evidence.otlp):
        raise InputError("[evidence] does not say where the evidence is.", "Add `file`, or `otlp = true`.")
    daemon = spec.daemon
    if daemon and not (daemon.ready_text or daemon.ready_port or daemon.ready_command):
        raise InputError(
            "[daemon] does not say when it is ready.", "Add `ready_text`, `ready_port` or `ready_command`."
        )
    if not (spec.levels or any(own.levels for own in spec.cases.values())):
        raise InputError("it offers no level for any case.", "List some in `levels`.")


def _scopes(spec: Spec) -> Iterator[tuple[str, Settings]]:
    """Each table of settings, after the prefix of its keys."""
    yield "", spec
    yield from ((f"runs.{run}.", own) for run, own in spec.runs.items())
    yield from ((f"asked.{level}.", own) for level, own in spec.asked.items())
    for case, own in spec.cases.items():
        yield f"cases.{case}.", own
        for run, inner in own.runs.items():
            yield f"cases.{case}.runs.{run}.", inner


def _values(spec: Spec) -> Iterator[tuple[str, str, object]]:
    """Each value that takes placeholders, after its scope and its key."""
    for scope, table in _scopes(spec):
        for key in Settings.__struct_fields__:
            yield scope, key, getattr(table, key)
    for key in ("version", "require", "probe", "files", "attach"):
        yield "", key, getattr(spec, key)
    yield "", "python.startup", spec.python and spec.python.startup
    yield "", "node.startup", spec.node and spec.node.startup
    for name, inner in (("daemon", spec.daemon), ("evidence", spec.evidence)):
        for key, value in msgspec.structs.asdict(inner).items() if inner else ():
            yield "", f"{name}.{key}", value


def _check_placeholders(spec: Spec, recipes: Collection[str]) -> None:
    always = {*_ALWAYS, *(BUILD + name for name in recipes), *(["bin_dir"] if spec.binaries else [])}
    in_a_run = {*always, *_IN_A_RUN, *(FREE_PORT + name for name in named(spec, FREE_PORT))}
    in_a_run |= {"otlp_endpoint"} if spec.evidence.otlp else set()
    usual = in_a_run | {VAR + name for name in spec.vars}
    special = {"version": always, "require": always, "vars": in_a_run, "probe": usual | {"binary"}}
    special |= dict.fromkeys(("attach", "daemon.start"), usual | {PID})
    for scope, key, value in _values(spec):
        known = special.get(key, usual)
        used = named(_without_launcher(value) if key in _COMMANDS else value)
        if (name := min(used - known, default=None)) is not None:
            raise InputError(f"`{scope}{key}` cannot use ${{{name}}}.", _mend(name, known, usual))
    for scope, table in _scopes(spec):
        for key, given, allowed in (
            ("replace", table.replace, OF_THE_PROVIDER),
            ("vars", table.vars, spec.vars),
        ):
            for name in sorted(set(given) - set(allowed)):
                mend = suggest(name, allowed) if allowed else "Give it a default under the top-level [vars]."
                raise InputError(f"unknown key '{scope}{key}.{name}'.", mend)


def _without_launcher(command: object) -> object:
    if isinstance(command, tuple):
        return [_without_launcher(part) for part in command if part != TRACERIG]
    return command


def _mend(name: str, known: set[str], usual: set[str]) -> str:
    if name in usual:
        return "It has no value yet when this key is used."
    return {
        "tracerig": "It must be a whole word of a command.",
        "bin_dir": "Add a [binaries] table.",
        "otlp_endpoint": "Set `otlp = true` under [evidence].",
        "binary": "Only `probe` has it.",
        PID: "Only `attach` and `daemon.start` have it.",
        "api_key": "A tracer is never told the key.",
    }.get(name) or suggest(name, known)


def _check_cases(spec: Spec, folder: Path, cases: Iterable[Case]) -> None:
    files: dict[str, Path] = {}
    for parent in (shipped() / "cases", *(folder / each for each in spec.case_dirs)):
        if not parent.is_dir():
            raise InputError(
                f"`case_dirs` names {parent}, which is no folder.", "Give it relative to this file."
            )
        files |= {file.parent.name: file for file in parent.glob("*/case.toml")}
    given = {case.name: case for case in cases}
    files |= {name: case.file for name, case in given.items()}

    def runs_of(name: str) -> tuple[Run, ...]:
        return (given.get(name) or load_case(files[name])).runs

    for table, names in (("cases", spec.cases), ("known_failures", spec.known_failures)):
        if (name := min(set(names) - set(files), default=None)) is not None:
            raise InputError(
                f"[{table}.{name}] names no case.",
                f"{suggest(name, files)} For a case of your own, put its parent folder in `case_dirs`.",
            )
    if spec.needs or spec.not_for:
        tags = {tag for name in files for run in runs_of(name) for tag in run.tags}
        for key, named in ("needs", set().union(*spec.needed_tags)), ("not_for", set(spec.not_for)):
            if (tag := min(named - tags, default=None)) is not None:
                raise InputError(f"`{key}` has '{tag}', which is the tag of no run.", suggest(tag, tags))
    known_runs = {run.name for name in files for run in runs_of(name)} if spec.runs else set()
    if (unknown := min(set(spec.runs) - known_runs, default=None)) is not None:
        raise InputError(f"[runs.{unknown}] names the run of no case.", suggest(unknown, known_runs))
    for name, own in spec.cases.items():
        runs = [run.name for run in runs_of(name)] if own.runs else []
        if (run := min(set(own.runs) - set(runs), default=None)) is not None:
            raise InputError(f"the case {name} has no run '{run}'.", suggest(run, runs))
    for name, known in spec.known_failures.items():
        if (level := min(set(known.levels) - set(spec.levels_for(name)), default=None)) is not None:
            raise InputError(
                f"[known_failures.{name}] lists `{level}`, which is not offered for that case.",
                "Take it out, or add it to `levels`.",
            )
