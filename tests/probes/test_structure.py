import ssl
import sys

import pytest
from elftools.elf.elffile import ELFFile

from tests.probes.helpers import PROGRAMS, compile_c, offsets, only, symbol_offsets, without_sections
from tracerig import toolchains
from tracerig.recorder.probes import plans_for
from tracerig.recorder.probes.survey import survey

BORINGSSL = (PROGRAMS / "boringssl.c").read_text()
LIKE_BUN = ("-fno-pie", "-no-pie", "-fno-asynchronous-unwind-tables", "-fno-omit-frame-pointer", "-O0")


@pytest.mark.parametrize(
    "flags",
    [LIKE_BUN, ("-fPIE", "-pie", "-O0"), ("-fPIE", "-pie", "-O0", "-Wl,-z,noseparate-code")],
    ids=["frame pointers", "unwind table", "code at address 0"],
)
@pytest.mark.parametrize(
    "source",
    [
        BORINGSSL,
        BORINGSSL.replace("API_ERROR(111)", "return 0"),
        BORINGSSL.replace(
            "KEPT int ssl_read_impl", "static inline __attribute__((always_inline)) int ssl_read_impl"
        ),
    ],
    ids=["current", "no length check", "inlined read"],
)
def test_boringssl_is_found_among_look_alikes(cc, plan_cache, tmp_path, source, flags):
    program = compile_c(cc, tmp_path / "program", source, *flags)
    stripped = without_sections(program)
    assert plans_for(stripped)[0].resolver == "boringssl-static"
    assert offsets(stripped) == only(symbol_offsets(program), "SSL_write", "SSL_read", "tls_free")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("SSL_write(&ssl, words[0], count) + ", ""),
        ("return API_ERROR(66);", "return API_ERROR(67);"),
        ("API_ERROR(215);\n    if (length < 0)", "API_ERROR(216);\n    if (length < 0)"),
    ],
    ids=["the start is never called", "no SSL_read", "no SSL_write"],
)
def test_a_doubtful_boringssl_gets_no_plan(cc, plan_cache, tmp_path, before, after):
    assert before in BORINGSSL
    program = compile_c(cc, tmp_path / "program", BORINGSSL.replace(before, after), *LIKE_BUN)
    assert plans_for(without_sections(program)) == ()


def test_real_openssl_is_found_with_its_names_wiped(plan_cache, tmp_path):
    (named,) = (plan for plan in survey(sys.executable).plans if plan.library == "openssl")
    copy = tmp_path / "libssl"
    with open(named.path, "rb") as file:
        image = bytearray(file.read())
        for table in ELFFile(file).iter_sections("SHT_STRTAB"):
            start = table["sh_offset"]
            image[start : start + table["sh_size"]] = bytes(table["sh_size"])
    copy.write_bytes(image)

    (plan,) = plans_for(copy)
    assert plan.resolver == "openssl-static"
    conventions = {(point.direction, point.convention) for point in plan.points}
    count_written = "count-at-r8" if ssl.OPENSSL_VERSION_INFO >= (3, 3) else "count-at-rcx"
    assert {("outbound", count_written), ("inbound", "count-at-rcx"), ("control", "close")} <= conventions
    sendfile = [[each for each in some.points if each.symbol == "SSL_sendfile"] for some in (plan, named)]
    assert sendfile[0] == sendfile[1] != []
    # Each public function is itself a point, or branches to one of its direction.
    for public in (point for point in named.points if point.direction != "control"):
        code = range(public.offset, public.offset + public.size)
        branches = (at for at in code if image[at] in b"\xe8\xe9")
        targets = {at + 5 + int.from_bytes(image[at + 1 : at + 5], "little", signed=True) for at in branches}
        assert {public.offset, *targets} & {
            each.offset for each in plan.points if each.direction == public.direction
        }


@pytest.mark.parametrize(
    ("vendor", "resolvers"),
    [
        ("claude", ["boringssl-static"]),
        ("opencode", ["boringssl-static"]),
        ("codex", ["openssl-static", "rustls-calibration"]),
    ],
)
def test_the_pinned_agents_have_plans(vendor, resolvers):
    plans = survey(str(toolchains.build(toolchains.recipes()[vendor]).path)).plans
    assert [plan.resolver for plan in plans] == resolvers
    followed = [point for point in plans[0].points if point.convention != "candidate"]
    assert [point.direction for point in followed] == ["outbound", "inbound", "control"]
