"""The steps of tracer.toml that take more than one of AcTrail's commands: `drive.py STEP ARGUMENT...`."""

import contextlib
import hashlib
import http.client
import json
import os
import re
import shutil
import subprocess
import sys
import time
import urllib.parse
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import renaming  # type: ignore[import-not-found]

_WAIT_SECONDS = 60 * float(os.environ.get("TRACERIG_TIME_SCALE", 1))
# For each kind of action that has content: where the web server has it, and under which member.
_CONTENTS = {
    "llm.request": ("llm-request", "body_json"),
    **dict.fromkeys(("mcp.request", "mcp.response"), ("mcp-jsonrpc", "canonical_json")),
}
_PAGE = 500
_LARGEST_BODY = 2**28
_COLOUR = re.compile(r"\x1b\[[\d;]*m")


def version(bin_dir: str) -> None:
    """The binaries print none. In their checkout, git has one; elsewhere a hash must do."""
    folder = Path(bin_dir)
    name = "actraild " + hashlib.sha256((folder / "actraild").read_bytes()).hexdigest()[:12]
    if (folder / "../../crates/apps/daemon").is_dir():
        with contextlib.suppress(OSError, subprocess.CalledProcessError):
            name = _output("git", "-C", folder, "describe", "--tags", "--always").strip()
    needs = {
        "kernel BTF": Path("/sys/kernel/btf/vmlinux").exists(),
        "root": os.geteuid() == 0,
        "a tracefs mount": " - tracefs " in Path("/proc/self/mountinfo").read_text(errors="replace"),
    }
    lacking = [need for need, met in needs.items() if not met]
    print(f"{name} without eBPF, which needs {' and '.join(lacking)}" if lacking else name)


def probe(bin_dir: str, folder: str, provider: str, binary: str) -> None:
    finder = [f"{bin_dir}/tls-probe-point-finder", "fast", binary, "--provider", provider]
    said = subprocess.run(finder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout
    Path(folder, "tls-probe-point-finder.log").write_text(said := _COLOUR.sub("", said))
    found = re.findall(r"^  provider = (\S+)$.*?^  resolver = (\S+)$", said, re.M | re.S)
    print(json.dumps({"plans": [{"library": name, "resolver": resolver} for name, resolver in found]}))


def copy_library(program: str, copy: str) -> None:
    """A uprobe traps every process that maps its file, so the workload gets a copy of its own."""
    name = Path(copy).name
    if not (found := re.search(rf"{re.escape(name)} => (.+) \(0x", _output("ldd", program))):
        sys.exit(f"{program} does not link {name}.")
    Path(copy).parent.mkdir(exist_ok=True)
    shutil.copy(found[1], copy)


def settle(log: str) -> None:
    """Wait until the daemon has finished with the trace, which is some time after the workload's end."""

    def settled() -> bool:
        said = Path(log).read_bytes()
        return b"agent_launch started" not in said or b"trace_finalization completed" in said

    _wait_until(settled, "actraild did not finalise the trace")


def collect(bin_dir: str, config: str, port: str) -> None:
    folder = Path(config).parent
    viewer = [f"{bin_dir}/actrailviewer", "--config", config]

    def listing(what: str) -> Any:
        return json.loads(_output(*viewer, "--output-format", "json", what))

    evidence: dict[str, Any] = {"version": 1, "diagnostics": ["AcTrail started no trace"]}
    if traces := listing("traces")["traces"]:
        (trace,) = traces
        reported = listing("payloads") | listing("actions")
        for key, export in (("graph", "export-json"), ("otlp", "export-otel")):
            _output(*viewer, export, "--output", folder / f"{export}.json")
            reported[key] = json.loads((folder / f"{export}.json").read_bytes())
        with _web(bin_dir, config, int(port), trace["trace_id_raw"]) as get:
            reported["tree"] = _tree(get)
            reported["bodies"] = dict(_bodies(get, reported["actions"]))
            processes = get("processes")["process_tree"]
            reported["pids"] = {str(each["process_id"]): each["pid"] for each in processes}
        (folder / "reported.json").write_text(json.dumps(reported))
        evidence = renaming.to_evidence(reported)
    (folder / "evidence.json").write_text(json.dumps(evidence))


@contextlib.contextmanager
def _web(bin_dir: str, config: str, port: int, trace: int) -> Iterator[Callable[[str], Any]]:
    def get(path: str) -> Any:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=_WAIT_SECONDS)) as web:
            web.request("GET", f"/api/traces/{trace}/{path}")
            body = (response := web.getresponse()).read()
        if response.status != 200:
            sys.exit(f"actrailweb answered {response.status} to {path}: {body[:500]!r}")
        return json.loads(body)

    def listening() -> bool:
        if server.poll() is not None:
            sys.exit(f"actrailweb exited {server.returncode}.")
        with contextlib.suppress(ConnectionRefusedError):
            return bool(get("action-tree/root"))
        return False

    with subprocess.Popen([f"{bin_dir}/actrailweb", "--config", config]) as server:
        try:
            _wait_until(listening, "actrailweb did not answer")
            yield get
        finally:
            server.kill()


def _tree(get: Callable[[str], Any]) -> list[tuple[str | None, str]]:
    """Each parent and child, as opening the tree node by node shows them. The root is None."""
    root = get("action-tree/root")["root"]["id"]
    edges: list[tuple[str | None, str]] = []
    waiting, seen = [root], {root}
    while waiting:
        parent = waiting.pop()
        page: dict[str, Any] = {"has_more": True, "next_offset": 0}
        while page["has_more"]:
            page = get(f"action-tree/children/{_quoted(parent)}?offset={page['next_offset']}&limit={_PAGE}")
            for child in page["child_state"]:
                edges.append((None if parent == root else parent, child["id"]))
                if child["has_children"] and child["id"] not in seen:
                    seen.add(child["id"])
                    waiting.append(child["id"])
    return edges


def _bodies(get: Callable[[str], Any], actions: list[dict[str, Any]]) -> Iterator[tuple[str, Any]]:
    for name, kind in ((each["action_id"], each["kind"]) for each in actions if each["kind"] in _CONTENTS):
        route, member = _CONTENTS[kind]
        content = get(f"actions/{_quoted(name)}/content/{route}?max_bytes={_LARGEST_BODY}")["content"]
        if content and not content["truncated"]:
            yield name, json.loads(content[member])


def _quoted(name: str) -> str:
    return urllib.parse.quote(name, safe="")


def _wait_until(holds: Callable[[], bool], otherwise: str) -> None:
    deadline = time.monotonic() + _WAIT_SECONDS
    while not holds():
        if time.monotonic() > deadline:
            sys.exit(f"{otherwise} within {_WAIT_SECONDS:g} s.")
        time.sleep(0.05)


def _output(*argv: str | Path) -> str:
    return subprocess.run(argv, stdout=subprocess.PIPE, text=True, check=True).stdout


if __name__ == "__main__":
    steps: list[Callable[..., None]] = [version, probe, copy_library, settle, collect]
    try:
        {step.__name__: step for step in steps}[sys.argv[1]](*sys.argv[2:])
    except subprocess.CalledProcessError as error:
        sys.exit(str(error))
