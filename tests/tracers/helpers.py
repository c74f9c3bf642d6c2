import contextlib
import textwrap

from tracerig.process import Network, clean_environment
from tracerig.tracers import Stage, load_tracer

HEAD = 'name = "mine"\nlevels = ["llm"]\n'
EVIDENCE = '[evidence]\nfile = "${dir}/evidence.json"\n'
PROVIDER = {"base_url": "https://127.0.0.1:1", "port": "1", "ca_file": "/provider/ca.pem"}


def write_tracer(folder, body="", head=HEAD, evidence=EVIDENCE):
    file = folder / "tracer.toml"
    file.write_text(f"{head}{textwrap.dedent(body)}\n{evidence}")
    return str(file)


@contextlib.contextmanager
def session_of(tmp_path, body, case="go-net-http", run="cgo", **parts):
    """A session with no provider. Its folder is tmp_path/out, and holds empty evidence."""
    tracer = load_tracer(write_tracer(tmp_path, body, **parts))
    tracer.prepare(print)
    folder, scratch = tmp_path / "out", tmp_path / "scratch"
    folder.mkdir()
    scratch.mkdir()
    (folder / "evidence.json").write_text('{"version": 1}')
    with Network() as network:
        stage = Stage(
            case=case, run=run, folder=folder, scratch=scratch, network=network, placeholders=PROVIDER
        )
        with tracer.session(stage) as session:
            yield session


def launch(session, tmp_path, script):
    """Run a shell script as the workload, and return what it printed."""
    env, log = clean_environment(tmp_path / "home"), tmp_path / "workload.log"
    with log.open("wb") as out:
        tree = session.launch(["sh", "-c", script], env=env, cwd=tmp_path, stdout=out, stderr=out)
    with tree:
        assert tree.wait(60) == 0, log.read_text()
    return log.read_text()
