"""One client of a run, the workload or the bystander: its own HOME, directory, key and marker."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from tracerig.errors import InputError
from tracerig.model.case import Run
from tracerig.model.template import expand
from tracerig.process import clean_environment
from tracerig.suite.draw import Identity


class Client:
    def __init__(
        self, run: Run, who: Identity, folder: Path, shared: Mapping[str, str], bin_dirs: Sequence[Path]
    ) -> None:
        home, self.work = folder / "home", folder / "work"
        self.work.mkdir(parents=True)
        known = {**shared, **own_placeholders(run, who), "home": str(home), "work": str(self.work)}
        for target, text in expand(run.files, known).items():
            path = (self.work / target).resolve()
            if not path.is_relative_to(folder.resolve()):
                raise InputError(f"the case would write {path}.", "Keep its files under ${home} or ${work}.")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
        known["api_key"] = who.key
        self.env = clean_environment(home, bin_dirs) | expand(run.env, known)
        self.command = expand(run.command, known)
        self.companion = expand(run.companion, known)


def own_placeholders(run: Run, who: Identity) -> dict[str, str]:
    markers = {"marker": who.marker, "tool_marker": who.tool_marker}
    return markers | {"prompt": expand(run.prompt, markers), "model": run.model}


def as_plain_client(run: Run) -> Run:
    """`run`, with the small Python client in place of its workload."""
    script = str(Path(__file__).with_name("_plain_client.py"))
    return msgspec.structs.replace(
        run,
        command=("${python}", "-I", "-S", script, "${base_url}", "${ca_file}", "${model}", "${prompt}"),
        env={"OPENAI_API_KEY": "${api_key}"},
        files={},
    )
