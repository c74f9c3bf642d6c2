"""Provisioning runs for real here, against a one-package mirror on disk."""

import hashlib
import json
import tarfile

import pytest

from tests.toolchains.helpers import output, script
from tracerig.errors import BuildError, InputError, MissingPrerequisite
from tracerig.toolchains import status, tool

ACTIONLINT = 'kind = "tool"\ntool = "actionlint"'


@pytest.fixture
def mirror(tmp_path, cache, monkeypatch):
    """conda-forge with a stand-in for actionlint 1.9.0, and a PATH with nothing on it."""
    index = {"name": "actionlint", "version": "1.9.0", "build": "0", "build_number": 0, "depends": []}
    content = tmp_path / "package"
    script(content / "bin" / "actionlint", "echo 1.9.0")
    (content / "info").mkdir()
    (content / "info" / "index.json").write_text(json.dumps(index))
    (content / "info" / "files").write_text("bin/actionlint\n")

    channel = tmp_path / "mirror" / "conda-forge"
    archive = channel / "linux-64" / "actionlint-1.9.0-0.tar.bz2"
    archive.parent.mkdir(parents=True)
    with tarfile.open(archive, "w:bz2") as tar:
        tar.add(content / "bin", "bin")
        tar.add(content / "info", "info")
    record = index | {"subdir": "linux-64", "sha256": hashlib.sha256(archive.read_bytes()).hexdigest()}
    (channel / "linux-64" / "repodata.json").write_text(json.dumps({"packages": {archive.name: record}}))
    (channel / "noarch").mkdir()
    (channel / "noarch" / "repodata.json").write_text('{"packages": {}}')

    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", channel.parent.as_uri())
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    return channel.parent


def test_the_machines_own_is_used_when_it_is_good_enough(mirror, tmp_path):
    own = script(tmp_path / "bin" / "actionlint", "echo 1.7.3")
    found = tool("actionlint")
    assert (found.path, found.version, found.provisioned) == (own, "1.7.3", False)


@pytest.mark.parametrize(
    ("own", "forced"),
    [(None, ""), ("echo 1.6.0", ""), ("exit 1", ""), ("echo 1.7.3", "go,actionlint"), ("echo 1.7.3", "all")],
)
def test_one_that_is_absent_old_broken_or_overruled_is_provisioned(
    mirror, tmp_path, monkeypatch, own, forced
):
    if own:
        script(tmp_path / "bin" / "actionlint", own)
    monkeypatch.setenv("TRACERIG_PROVISION", forced)
    said = []
    found = tool("actionlint", said.append)
    assert (found.provisioned, found.version, output(found.path)) == (True, "1.9.0", "1.9.0")
    assert said[0] == "provisioning actionlint from conda-forge"


def test_no_unpacked_package_is_kept_beside_the_entry(mirror, cache):
    tool("actionlint")
    assert list(cache.rglob("actionlint-1.9.0*/")) == []


def test_the_mirror_may_come_from_condarc(mirror, tmp_path, monkeypatch):
    (tmp_path / "condarc").write_text(f"channels:\n  - other\nchannel_alias: '{mirror.as_uri()}'\n")
    monkeypatch.delenv("CONDA_CHANNEL_ALIAS")
    monkeypatch.setenv("CONDARC", str(tmp_path / "condarc"))
    assert tool("actionlint").version == "1.9.0"


def test_status_says_what_will_be_provisioned(mirror, recipe, cache):
    found = status(recipe(ACTIONLINT))
    assert (found.state, found.detail) == ("will be provisioned", "actionlint from conda-forge")
    assert not (cache / "builds").exists()


def test_a_package_that_cannot_be_had_is_one_message(mirror):
    with pytest.raises(BuildError, match=r"(?s)provisioning go from conda-forge failed.*go-nocgo") as raised:
        tool("go")
    assert "Traceback" not in str(raised.value)


def test_a_mistyped_name_gets_the_nearest(cache, monkeypatch):
    with pytest.raises(InputError, match="Did you mean 'cargo'"):
        tool("crago")
    monkeypatch.setenv("TRACERIG_PROVISION", "gnutsl")
    with pytest.raises(InputError, match="Did you mean 'gnutls'"):
        tool("go")


def test_a_c_compiler_is_the_one_thing_to_install(mirror, monkeypatch):
    monkeypatch.delenv("CC", raising=False)
    with pytest.raises(MissingPrerequisite, match="apt-get install gcc"):
        tool("cc")
