import json
import subprocess
import sys
import textwrap

from tracerig.suite import saved
from tracerig.suite.draw import draw
from tracerig.suite.subject import load_subject

TRACERIG = [sys.executable, "-m", "tracerig"]

# One real call over plain HTTP. What follows `--then` runs after it.
CLIENT = """
import json, os, sys, time, urllib.request
url, prompt = sys.argv[1:3]
body = {"model": "tracerig-model", "messages": [{"role": "user", "content": prompt}]}
headers = {"Authorization": "Bearer " + os.environ["KEY"], "Content-Type": "application/json"}
request = urllib.request.Request(url + "/v1/chat/completions", json.dumps(body).encode(), headers)
began = time.time_ns()
reply = json.load(urllib.request.urlopen(request))
text = reply["choices"][0]["message"]["content"]
print(text, flush=True)
exec("".join(sys.argv[3:]))
"""


def write_case(parent, name="small", extra="", then=""):
    """A quick case of the user's own. `extra` is more TOML, `then` more Python for the workload."""
    folder = parent / name
    folder.mkdir(parents=True)
    (folder / "client.py").write_text(CLIENT)
    command = ["${python}", "-I", "${case_dir}/client.py", "${base_url}", "${prompt}", then]
    head = f'description = "A small case"\ntls = false\ncommand = {json.dumps(command)}\n'
    (folder / "case.toml").write_text(head + 'env = { KEY = "${api_key}" }\n' + textwrap.dedent(extra))
    return folder


def tracerig(*arguments, wrap=lambda argv: argv, **options):
    done = subprocess.run(wrap([*TRACERIG, *map(str, arguments)]), capture_output=True, text=True, **options)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def results(out):
    return json.loads((out / "results.json").read_text())["results"]


def levels(result):
    return {check["name"]: check["verdict"] for check in result["checks"]}


def subjects(out):
    """The runs saved under `out`, as the checks get them, by `tracer/case/run`."""
    return {
        f"{case.tracer}/{case.case}/{run.name}": load_subject(
            folder / run.name, run, draw(case.seed, case.case, run.name)
        )
        for folder, case in saved.load_all(out)
        for run in case.runs
        if not run.problem
    }
