"""A case: a folder whose case.toml says what to run and what must be proved."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from tracerig.errors import InputError, suggest
from tracerig.model import settings, template
from tracerig.model.expect import Expect
from tracerig.model.result import DEFAULT_LEVELS, LEVELS, Coverage, Level
from tracerig.model.script import Script
from tracerig.model.tape import read_tape
from tracerig.paths import shipped

BUILD = "build."
OF_THE_PROVIDER = ("base_url", "second_url", "host", "port", "proxy_url", "ca_file", "ca_dir")
OF_THE_SURROUNDINGS = ("open_port", "closed_port", "mcp_port", "mcp_ledger")
PLACEHOLDERS = (
    *OF_THE_PROVIDER,
    *OF_THE_SURROUNDINGS,
    *("api_key", "marker", "tool_marker", "prompt", "model"),
    *("home", "work", "case_dir", "workloads", "python"),
)
# These have no value until the provider is listening, or differ between the workload and the bystander.
_NOT_FOR_THE_PROVIDER = {*OF_THE_PROVIDER, "home", "work"}
_NAME = re.compile(r"\w[\w.-]*")


class Run(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One launch of one workload."""

    name: str = "main"
    # What the workload is made of, for a tracer that sees only some: its runtime, SDK and API.
    tags: tuple[str, ...] = ()
    command: tuple[str, ...] = ()
    env: dict[str, str] = {}
    # Destination to the name of a template in the case's folder; once loaded, to the template's text.
    files: dict[str, str] = {}
    tls: bool = True
    model: str = "tracerig-model"
    prompt: str = "Answer in one line. This request is ${marker}."
    coverage: Coverage = "real"
    # A recipe whose artifact the tracer's probe finder must recognise before the launch.
    probe: str | None = None
    bystander: Literal["same", "plain"] = "same"
    # Started first, once, outside the tracer, and ready at its first line of output.
    companion: tuple[str, ...] = ()
    timeout_seconds: Annotated[float, Meta(gt=0, le=86400)] = 120
    provider: Script = Script()
    expect: Expect = Expect()

    @property
    def placeholders(self) -> set[str]:
        return template.names(msgspec.to_builtins(self))

    @property
    def builds(self) -> set[str]:
        """The recipes that this run names."""
        named = {name.removeprefix(BUILD) for name in self.placeholders if name.startswith(BUILD)}
        return named | ({self.probe} if self.probe else set())


class _Runs(Run, frozen=True, kw_only=True):
    """A file of runs, in which a run's keys may stand at the top as defaults."""

    run: tuple[Run, ...] = ()


class _File(_Runs, frozen=True, kw_only=True):
    """case.toml."""

    description: Annotated[str, Meta(min_length=1)]
    levels: Annotated[tuple[Level, ...], Meta(min_length=1)] = DEFAULT_LEVELS
    default: bool = True
    focus: tuple[str, ...] = ()
    proxy_mode: Literal["local-stream", "forward"] = "local-stream"
    upstream_base_url: str | None = None
    upstream_api_key_env: str | None = None
    # A file of runs that several cases share. This file's keys are laid over them.
    include: str | None = None


class _DrivenFile(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """case.toml, for a case that drives agents instead of judging a tracer."""

    description: Annotated[str, Meta(min_length=1)]
    default: bool = True
    drive: dict[str, Any]


class Case(Struct, frozen=True, kw_only=True):
    name: str
    file: Path
    description: str
    # Whether it runs when no case is named. A case that reaches a real provider never does.
    default: bool
    levels: tuple[Level, ...] = ()
    # The optional fields that it is about. A pass that leaves one out is shown as not reported.
    focus: tuple[str, ...] = ()
    live: bool = False
    upstream_base_url: str | None = None
    upstream_api_key_env: str | None = None
    # A case has runs, or else the settings of a driver.
    runs: tuple[Run, ...] = ()
    drive: dict[str, Any] | None = None

    @property
    def folder(self) -> Path:
        return self.file.parent

    @property
    def reference(self) -> str:
        """How a command line names it."""
        return self.name if self.folder.parent == shipped() / "cases" else str(self.file)


def load_case(path: Path) -> Case:
    """Read a case from its folder or its TOML file, and find every mistake that shows before a run."""
    file = path / "case.toml" if path.is_dir() else path
    table = settings.read_toml(file)
    absolute = file.parent.resolve() / file.name
    name = absolute.parent.name if file.name == "case.toml" else file.stem
    if "drive" in table:
        driven = settings.convert(table, _DrivenFile, file)
        return Case(name=name, file=absolute, **msgspec.structs.asdict(driven))
    top = settings.convert(table, _File, file)
    if not {"bytes", "llm"} & set(top.levels):
        raise InputError(f"{file}: with these levels the case could never pass.", "Add 'bytes' or 'llm'.")
    shared = _included(file, top.include) if top.include else []
    runs = tuple(_load_run(each, file) for each in _run_tables(table, shared))
    for each in (names := [run.name for run in runs]):
        if names.count(each) > 1:
            raise InputError(f"{file}: two runs are named '{each}'.", "Give each [[run]] its own name.")
    live = top.proxy_mode == "forward"
    return Case(
        name=name,
        file=absolute,
        description=top.description,
        levels=tuple(level for level in LEVELS if level in top.levels),
        default=top.default and not live,
        focus=top.focus,
        live=live,
        upstream_base_url=top.upstream_base_url,
        upstream_api_key_env=top.upstream_api_key_env,
        runs=runs,
    )


def _beside(file: Path, name: str) -> Path:
    return file.parent / name.replace("${workloads}", str(shipped() / "workloads"))


def _included(file: Path, name: str) -> list[dict[str, Any]]:
    path = _beside(file, name)
    table = settings.read_toml(path)
    settings.convert(table, _Runs, path)
    return _run_tables(table, [])


def _run_tables(table: Mapping[str, Any], shared: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A file's runs with its defaults. One that has the name of a shared run changes that run."""
    defaults = {key: value for key, value in table.items() if key in Run.__struct_fields__}
    own, merged = list(table.get("run") or ([] if shared else [{}])), []
    # A shared file with no command has only settings, for all the runs.
    if len(shared) == 1 and "command" not in shared[0] and "name" not in shared[0]:
        return [_merge(_merge(shared[0], defaults), each) for each in own or [{}]]
    for base in shared:
        change = next((each for each in own if each.get("name") == base.get("name")), None)
        merged.append(_merge(_merge(base, defaults), {} if change is None else own.pop(own.index(change))))
    return merged + [_merge(defaults, each) for each in own]


def _merge(defaults: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    tables = {key: defaults.get(key, {}) | value for key, value in own.items() if isinstance(value, dict)}
    return {**defaults, **own, **tables}


def _load_run(table: Mapping[str, Any], file: Path) -> Run:
    run = settings.convert(table, Run, file)
    where = f"{file}: run '{run.name}'"
    if not _NAME.fullmatch(run.name):
        raise InputError(f"{where} cannot name a folder.", "Use letters, digits, '.', '-' and '_'.")
    if not run.command:
        raise InputError(f"{where} has no command.", 'Add `command = ["PROGRAM", "ARGUMENT"]`.')
    if run.bystander == "plain" and run.provider.gather_calls > 1:
        raise InputError(
            f"{where} waits for more calls than a plain bystander makes.", 'Set bystander = "same".'
        )
    texts = {target: settings.read_text(_beside(file, name)) for target, name in run.files.items()}
    run = msgspec.structs.replace(run, files=texts)
    if run.provider.recording:
        read_tape(recording := _beside(file, run.provider.recording.replace("${case_dir}", ".")).resolve())
        run = msgspec.structs.replace(
            run, provider=msgspec.structs.replace(run.provider, recording=str(recording))
        )
    for name in sorted(run.placeholders):
        if name not in PLACEHOLDERS and not name.startswith(BUILD):
            raise InputError(f"{where} has the unknown placeholder ${{{name}}}.", suggest(name, PLACEHOLDERS))
    if run.bystander == "same" and (shared := run.placeholders.intersection(OF_THE_SURROUNDINGS)):
        raise InputError(
            f"{where} has ${{{min(shared)}}}, which the bystander would use too.", 'Set bystander = "plain".'
        )
    if "api_key" in template.names([texts, run.prompt, msgspec.to_builtins((run.provider, run.expect))]):
        raise InputError(f"{where} would write ${{api_key}} to a file.", "Pass the key in `env`.")
    if early := template.names(msgspec.to_builtins((run.provider, run.expect))) & _NOT_FOR_THE_PROVIDER:
        name = min(early)
        raise InputError(f"{where} has ${{{name}}} in `provider` or `expect`.", "It has no value there.")
    if not template.names(run.prompt) <= {"marker", "tool_marker"}:
        raise InputError(
            f"{where} has a placeholder that a prompt cannot hold.", "Use only ${marker} and ${tool_marker}."
        )
    return run
