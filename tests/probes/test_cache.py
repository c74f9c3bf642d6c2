import os
import pwd
import random
import subprocess
import sys

import pytest

from tests.probes.helpers import OPENSSL, PROGRAMS, SHARED, compile_c, offsets, stand_ins, without_sections
from tracerig.recorder.probes import UnreadableBinary, cache, finders, plans_for

pytestmark = pytest.mark.usefixtures("plan_cache")


@pytest.fixture
def library(cc, tmp_path):
    return compile_c(cc, tmp_path / "lib.so", stand_ins(*OPENSSL, "SSL_read_ex"), *SHARED)


def entries(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_another_process_uses_the_plan_and_imports_no_finder(library):
    expected = offsets(library)["SSL_read"]
    script = (
        "import sys; from tracerig.recorder.probes import plans_for\n"
        "print({p.symbol: p.offset for p in plans_for(sys.argv[1])[0].points}['SSL_read'])\n"
        "print([name for name in sys.modules if 'finders' in name or 'iced' in name])"
    )
    assert subprocess.check_output([sys.executable, "-c", script, library], text=True) == f"{expected}\n[]\n"


def test_a_file_with_no_tls_is_searched_once_and_leaves_no_entry(cc, tmp_path, plan_cache, monkeypatch):
    file = compile_c(cc, tmp_path / "lib.so", stand_ins("plain"), *SHARED)
    assert plans_for(file) == ()
    monkeypatch.delattr(finders, "find_plans")
    assert plans_for(file) == ()
    assert entries(plan_cache) == []


def test_a_file_rewritten_with_the_same_size_and_time_is_searched_again(library):
    before = library.stat()
    assert "SSL_read_ex" in offsets(library)
    while library.stat().st_ctime_ns == before.st_ctime_ns:
        library.write_bytes(library.read_bytes().replace(b"SSL_read_ex", b"SSL_gone_ex"))
        os.utime(library, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "SSL_read_ex" not in offsets(library)


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda entry: entry[:40], lambda entry: entry.replace(b'"offset":', b'"offset":1')],
    ids=["empty", "cut", "altered"],
)
def test_a_damaged_entry_is_replaced(library, plan_cache, damage):
    expected = plans_for(library)
    (entry,) = entries(plan_cache)
    whole = entry.read_bytes()
    entry.write_bytes(damage(whole))
    cache._known.clear()
    assert plans_for(library) == expected
    assert entry.read_bytes() == whole


def test_an_unwritable_cache_is_no_error(library, plan_cache):
    plan_cache.write_text("a file where the folder should be")
    assert "SSL_read" in offsets(library)


def test_a_user_with_no_home_needs_no_cache(library, monkeypatch):
    for name in ("TRACERIG_CACHE", "XDG_CACHE_HOME", "HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    monkeypatch.chdir(library.parent)
    assert "SSL_read" in offsets(library)


def test_a_deleted_file_is_reached_through_proc(library):
    expected = offsets(library)
    with library.open("rb") as file:
        library.unlink()
        assert offsets(f"/proc/self/fd/{file.fileno()}") == expected


def test_each_name_of_a_file_is_reported_as_asked(library, tmp_path):
    (tmp_path / "other").hardlink_to(library)
    for name in (library, tmp_path / "other"):
        assert plans_for(name)[0].path == str(name)


def test_what_is_not_elf_has_no_plan(tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "text").write_text("SSL_write\0SSL_read\0")
    os.mkfifo(tmp_path / "fifo")
    assert [plans_for(tmp_path / name) for name in ("empty", "text", "fifo", ".")] == [()] * 4


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda image: image[:20], "damaged ELF file"),
        (lambda image: image[:5000], "it is cut short"),
        (lambda image: image[:18] + b"\xb7" + image[19:], "not an x86-64 ELF file"),
        (lambda image: image[:32] + b"\xff" * 8 + image[40:], "leads outside the file"),
    ],
)
def test_a_damaged_file_gets_a_clear_error(library, damage, message):
    library.write_bytes(damage(library.read_bytes()))
    with pytest.raises(UnreadableBinary, match=message):
        plans_for(library)


def test_a_missing_file_gets_a_clear_error(tmp_path):
    with pytest.raises(UnreadableBinary, match="absent: No such file"):
        plans_for(tmp_path / "absent")


def test_random_damage_raises_nothing_else(cc, library, tmp_path):
    structural = without_sections(compile_c(cc, tmp_path / "program", (PROGRAMS / "boringssl.c").read_text()))
    chance = random.Random(1)
    refused = 0
    for whole in (library.read_bytes(), structural.read_bytes()):
        meaningful = [at for at in range(4, len(whole)) if whole[at]]
        for _ in range(400):
            image = bytearray(whole)
            for at in chance.sample(meaningful, 6):
                image[at : at + 8] = chance.choice([b"\xff" * 8, bytes(8), chance.randbytes(8)])
            (tmp_path / "damaged").write_bytes(image)
            try:
                with (tmp_path / "damaged").open("rb") as file:
                    plans = finders.find_plans(file, "damaged")
            except UnreadableBinary:
                refused += 1
            else:
                assert all(0 <= point.offset < len(image) for plan in plans for point in plan.points)
    assert 0 < refused < 800
