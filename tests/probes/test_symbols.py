import pytest

from tests.probes.helpers import (
    OPENSSL,
    SHARED,
    compile_c,
    offsets,
    only,
    stand_ins,
    symbol_offsets,
    without_sections,
)
from tracerig.recorder.probes import UnreadableBinary, plans_for

pytestmark = pytest.mark.usefixtures("plan_cache")

MAIN = "int main(void) { return 0; }\n"


@pytest.mark.parametrize(
    ("names", "library", "resolver"),
    [
        ((*OPENSSL, "SSL_read_ex", "SSL_write_ex", "SSL_write_ex2"), "openssl", "openssl-symbols"),
        (("gnutls_record_send", "gnutls_record_recv"), "gnutls", "gnutls-symbols"),
        (("PR_Write", "PR_Read", "PR_Close"), "nss", "nss-nspr-symbols"),
        (("PR_Send", "PR_Recv"), "nss", "nss-nspr-symbols"),
    ],
)
def test_a_library_gets_a_point_for_each_function_that_it_defines(cc, tmp_path, names, library, resolver):
    file = compile_c(cc, tmp_path / "lib.so", stand_ins(*names), *SHARED)
    (plan,) = plans_for(file)
    assert (plan.library, plan.resolver, plan.source) == (library, resolver, "shared-library")
    assert offsets(file) == only(symbol_offsets(file), *names)
    assert offsets(without_sections(file)) == offsets(file)


@pytest.mark.parametrize("flags", [("-fPIE", "-pie"), ("-no-pie",)])
def test_an_executable_with_two_stacks_gets_both(cc, tmp_path, flags):
    names = (*OPENSSL, "gnutls_record_send", "gnutls_record_recv")
    file = compile_c(cc, tmp_path / "program", stand_ins(*names) + MAIN, *flags)
    plans = plans_for(file)
    assert [(plan.library, plan.source) for plan in plans] == [
        ("openssl", "executable"),
        ("gnutls", "executable"),
    ]
    found = {point.symbol: point.offset for plan in plans for point in plan.points}
    assert found == only(symbol_offsets(file), *names)


def test_boringssl_is_told_from_openssl(cc, tmp_path):
    source = stand_ins(*OPENSSL) + 'const char *cited = "ssl/ssl_lib.cc";'
    (plan,) = plans_for(compile_c(cc, tmp_path / "lib.so", source, *SHARED))
    assert (plan.library, plan.resolver) == ("boringssl", "boringssl-symbols")


@pytest.mark.parametrize(
    "flags", [("-O2",), ("-O0",), ("-fno-plt",), ("-fcf-protection", "-Wl,-z,now"), ("-Wl,-Bsymbolic",)]
)
def test_a_function_that_forwards_to_another_is_not_probed_twice(cc, tmp_path, flags):
    source = stand_ins("gnutls_record_send2", "gnutls_record_recv")
    source += "long gnutls_record_send(void *c, char *b, long n) { return gnutls_record_send2(c, b, n); }"
    file = compile_c(cc, tmp_path / "lib.so", source, *SHARED, "-fno-inline", *flags)
    assert set(offsets(file)) == {"gnutls_record_send2", "gnutls_record_recv"}


@pytest.mark.parametrize(
    "source",
    [
        "int SSL_write(void), SSL_read(void); int use(void) { return SSL_write() + SSL_read(); }",
        "int SSL_write, SSL_read;",
        stand_ins("my_SSL_write", "SSL_read_more"),
        stand_ins("SSL_free"),
    ],
    ids=["imported", "variables", "longer names", "no I/O"],
)
def test_look_alikes_give_no_plan(cc, tmp_path, source):
    assert plans_for(compile_c(cc, tmp_path / "lib.so", source, *SHARED)) == ()


def test_a_function_that_is_longer_than_its_file_is_damage(cc, tmp_path):
    source = 'asm(".globl SSL_write; .type SSL_write, @function; .text; SSL_write: ret");'
    file = compile_c(cc, tmp_path / "lib.so", source + 'asm(".size SSL_write, 1 << 40");', *SHARED)
    with pytest.raises(UnreadableBinary, match="damaged"):
        plans_for(file)
