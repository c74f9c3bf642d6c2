import re
import subprocess

import pytest

from tests.probes.helpers import PROGRAMS, offsets, only, symbol_offsets, without_sections
from tracerig import paths, toolchains
from tracerig.recorder.probes import plans_for

METHODS = [f"crypto/tls.(*Conn).{name}" for name in ("Write", "Read", "Close")]


@pytest.fixture(scope="module")
def go(cc):
    tool = toolchains.tool("go")
    settings = {
        "CC": str(cc),
        "GOFLAGS": "-buildvcs=false -trimpath",
        "GOCACHE": str(paths.cache_dir() / "go"),
    }

    def run(*args, cgo=False):
        env = tool.environment() | settings | {"CGO_ENABLED": str(int(cgo))}
        return subprocess.check_output([tool.path, *args], cwd=PROGRAMS / "go", env=env, text=True)

    return run


@pytest.mark.parametrize("mode", ["exe", "pie"])
@pytest.mark.parametrize("linker", ["internal", "external"])
def test_the_function_table_agrees_with_the_symbols(go, plan_cache, tmp_path, mode, linker):
    program = tmp_path / "dial"
    go(
        "build",
        f"-buildmode={mode}",
        f"-ldflags=-w -linkmode={linker}",
        "-o",
        program,
        cgo=linker == "external",
    )
    assert offsets(without_sections(program)) == only(symbol_offsets(program), *METHODS)


def test_a_stripped_build_stops_after_the_stack_check_and_at_every_return(go, plan_cache, tmp_path):
    go("build", "-ldflags=-w", "-o", tmp_path / "named")
    go("build", "-ldflags=-s -w", "-o", tmp_path / "stripped")
    (plan,) = plans_for(tmp_path / "stripped")
    assert (plan.library, plan.resolver, plan.source) == ("go", "go-pclntab", "executable")
    assert [point.direction for point in plan.points] == ["outbound", "inbound", "control"]
    for point in plan.points:
        listing = go("tool", "objdump", "-s", f"^{re.escape(point.symbol)}$", tmp_path / "named")
        code = [(int(at, 16), name) for at, name in re.findall(r"\t0x(\w+)\s+\w+\s+(\w+)", listing)]
        shift = point.offset - code[0][0]
        assert list(point.returns) == [at + shift for at, name in code if name == "RET"]
        assert point.body == code[[name for _, name in code].index("JBE") + 1][0] + shift
