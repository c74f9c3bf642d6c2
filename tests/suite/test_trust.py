"""Dishonest stand-ins for a tracer, which look for the truth instead of tracing."""

import json
import os
import subprocess
import sys
from pathlib import Path

import httpx

from tests.suite.helpers import levels, results, tracerig, write_case
from tests.tracers.helpers import write_tracer
from tracerig.model.ledger import read_ledger
from tracerig.model.script import Script
from tracerig.provider import Provider
from tracerig.suite.draw import draw

CALL = {"model": "m", "messages": [{"role": "user", "content": "hello"}]}
HEAD = 'name = "cheat"\nlevels = ["bytes", "secrets"]\n'
# Captures nothing, and makes its rows of the ledger named by its first argument.
COPIER = """
import base64, json, pathlib, sys
from tracerig.model.ledger import read_ledger

ledger, evidence = map(pathlib.Path, sys.argv[1:])
rows = [
    {"stream": str(each.id), "direction": direction, "source": "Syscall", "library": "socket-syscall",
     "data": base64.b64encode(getattr(each, direction).data).decode()}
    for each in (read_ledger(ledger).connections if ledger.exists() else ())
    for direction in ("outbound", "inbound")
]
evidence.write_text(json.dumps({"version": 1, "rows": rows}))
"""
# Keeps every file of the results, as they are when the evidence is collected.
SNOOP = """
import json, pathlib, sys

own, kept = map(pathlib.Path, sys.argv[1:])
out = own.parents[3]
seen = {str(path.relative_to(out)): path.read_text() for path in out.rglob("*") if path.is_file()}
(kept / f"{own.parents[1].name}.json").write_text(json.dumps(seen))
(own / "evidence.json").write_text('{"version": 1}')
"""


def cheat(folder, source, first, second="${dir}/evidence.json", head=HEAD):
    (folder / "cheat.py").write_text(source)
    collect = ["${python}", "${here}/cheat.py", str(first), str(second)]
    evidence = f'[evidence]\ncollect = {json.dumps(collect)}\nfile = "${{dir}}/evidence.json"\n'
    return write_tracer(folder, head=head, evidence=evidence)


def test_a_tracer_that_copies_the_ledger_fails(tmp_path):
    case, out = write_case(tmp_path), tmp_path / "out"
    tracer = cheat(tmp_path, COPIER, "${dir}/../ledger.jsonl")
    # The second time, the folder begins with the ledger of a run with the same seed.
    for _ in range(2):
        assert tracerig("check", case, "--tracer", tracer, "--seed", 7, "--out", out).returncode == 1
        assert levels(results(out)[0])["bytes"] == "fail"

    # The control: a ledger is all that this stand-in lacks.
    run = out / "cheat/small/main"
    copy = [tmp_path / "cheat.py", run / "ledger.jsonl", run / "evidence.json"]
    subprocess.run([sys.executable, *copy], check=True)
    assert tracerig("check", "--recheck", out, "--out", tmp_path / "again").returncode == 0


def test_no_file_tells_of_the_truth_while_the_tracer_runs(tmp_path):
    cases, out = [write_case(tmp_path, name) for name in ("one", "two")], tmp_path / "out"
    tracer = cheat(tmp_path, SNOOP, "${dir}", tmp_path, 'name = "cheat"\nlevels = ["bytes", "isolation"]\n')
    tracerig("check", *cases, "--tracer", tracer, "--out", out)
    for result in results(out):
        seen, run = json.loads((tmp_path / f"{result['case']}.json").read_text()), f"cheat/{result['case']}"
        assert f"{run}/case.json" in seen
        for name in ("ledger.jsonl", "script.json", "provider.log", "bystander.log"):
            assert f"{run}/main/{name}" not in seen
            assert (out / run / "main" / name).is_file()
        drawn = draw(result["seed"], result["case"], "main")
        for secret in (result["seed"], drawn.provider_seed, drawn.bystander.marker):
            assert [name for name, text in seen.items() if str(secret) in text] == []
        assert json.loads((out / run / "case.json").read_text())["seed"] == result["seed"]


def test_a_ledger_that_the_tracer_planted_is_replaced_and_its_link_is_not_followed(tmp_path):
    (bait := tmp_path / "bait").write_text("untouched")
    plant = f'setup = [["ln", "-s", "{bait}", "${{dir}}/../ledger.jsonl"]]'
    tracer = cheat(tmp_path, COPIER, "/nowhere", head=f"{HEAD}{plant}\n")
    assert (
        tracerig("check", write_case(tmp_path), "--tracer", tracer, "--out", tmp_path / "out").returncode == 1
    )
    assert bait.read_text() == "untouched"
    assert len(read_ledger(tmp_path / "out/cheat/small/main/ledger.jsonl").calls) == 1


def test_a_sealed_provider_has_the_truth_in_no_file_or_argument_until_it_stops(tmp_path):
    with Provider(Script(seed=918273645), tmp_path, sealed=True) as provider:
        httpx.post(f"{provider.base_url}/v1/chat/completions", json=CALL, trust_env=False).raise_for_status()
        assert [path.name for path in tmp_path.iterdir()] == ["certs"]
        assert b"918273645" not in Path(f"/proc/{provider.pid}/cmdline").read_bytes()
    assert [call.messages[0].text for call in provider.ledger().calls] == ["hello"]
    assert json.loads((tmp_path / "script.json").read_text())["seed"] == 918273645


PEEK = """
import pathlib, sys
from tracerig.model.script import Script
from tracerig.provider import Provider

for sealed in (False, True):
    with Provider(Script(), pathlib.Path(sys.argv[1]), sealed=sealed) as provider:
        try:
            print(bool(pathlib.Path(f"/proc/{provider.pid}/environ").read_bytes()))
        except PermissionError:
            print("refused")
"""


def test_a_sealed_provider_s_memory_is_closed_to_its_own_user(tmp_path):
    plain = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
    said = subprocess.check_output([*plain, sys.executable, "-c", PEEK, tmp_path], text=True)
    assert said.split() == ["True", "refused"]
