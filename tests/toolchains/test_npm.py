"""npm runs for real here, against a registry on loopback."""

import functools
import http.server
import json
import os
import tarfile
import threading

import pytest

from tests.toolchains.helpers import output, script
from tracerig.errors import BuildError, InputError
from tracerig.process import Network
from tracerig.toolchains import build, recipes, status, tool
from tracerig.toolchains.releases import at_release


@pytest.fixture(scope="module")
def node():
    """From the usual cache, so that each test's empty one need not provision it."""
    return tool("node")


@pytest.fixture
def demo(node, tmp_path, recipe, monkeypatch):
    """A recipe pinned to 1.0.0, of a package whose latest is 2.0.0."""
    served = tmp_path / "registry"
    served.mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=served)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        versions = {each: publish(each, tmp_path / each, served, url) for each in ("1.0.0", "2.0.0")}
        listing = {"name": "demo-cli", "dist-tags": {"latest": "2.0.0"}, "versions": versions}
        (served / "demo-cli").write_text(json.dumps(listing))
        monkeypatch.setenv("PATH", str(node.path.parent), prepend=":")
        monkeypatch.setenv("npm_config_registry", url)
        monkeypatch.setenv("npm_config_noproxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield recipe('kind = "npm"\npackage = "demo-cli"\nversion = "1.0.0"\nsetting = "DEMO"')
        server.shutdown()


def publish(version, folder, served, url, **more):
    scripts = {"postinstall": "(env; readlink /proc/self/ns/net) > seen"}
    manifest = {"name": "demo-cli", "version": version, "bin": {"demo": "demo"}, "scripts": scripts} | more
    script(folder / "demo", f"echo {version}")
    (folder / "package.json").write_text(json.dumps(manifest))
    with tarfile.open(served / f"{version}.tgz", "w:gz") as tar:
        tar.add(folder, "package")
    return manifest | {"dist": {"tarball": f"{url}/{version}.tgz"}}


def test_the_argument_beats_the_setting_which_beats_the_pin(demo, monkeypatch):
    pinned = build(demo)
    assert (pinned.version, output(pinned.path)) == ("1.0.0", "1.0.0")

    monkeypatch.setenv("DEMO", "latest")
    assert status(demo).state == "will be provisioned"
    latest = build(demo)
    assert (latest.version, output(latest.path)) == ("2.0.0", "2.0.0")
    assert build(demo, version="2.0.0") == latest
    assert build(demo, version="1.0.0") == pinned


def test_install_scripts_get_no_keys_and_no_network(demo, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-of-the-user")
    seen = build(demo).path.resolve().with_name("seen").read_text()
    assert "sk-of-the-user" not in seen
    with Network() as network:
        assert (os.readlink("/proc/self/ns/net") in seen) != network.isolated


def test_a_project_gets_what_its_lock_file_pins_and_runs_no_install_script(demo, node, recipe, project):
    locked = {
        "": {"dependencies": {"demo-cli": "*"}},
        "node_modules/demo-cli": {"version": "1.0.0", "hasInstallScript": True},
    }
    (project / "package.json").write_text(json.dumps(locked[""]))
    (project / "main.js").write_text('console.log(require("demo-cli/package.json").version)')
    scripts = recipe('kind = "npm-project"')
    with pytest.raises(InputError, match=r"package-lock\.json"):
        build(scripts)
    (project / "package-lock.json").write_text(json.dumps({"lockfileVersion": 3, "packages": locked}))
    built = build(scripts)
    assert (built.version, output(node.path, built.path / "main.js")) == ("demo-cli 1.0.0", "1.0.0")
    assert not (built.path / "node_modules/demo-cli/seen").exists()
    assert not (project / "node_modules").exists()

    (project / "main.js").write_text('console.log("changed")')
    assert output(node.path, build(scripts).path / "main.js") == "changed"


@pytest.mark.parametrize(
    ("lock", "release", "version"),
    [
        ("", "", "2.0.0"),
        ("pins", "", "1.0.0"),
        ("pins", "latest", "2.0.0"),
        ("", "1.0.0", "1.0.0"),
        ("pins", "./2.0.0", "2.0.0"),
    ],
)
def test_a_tracers_package_is_added_to_a_project(
    demo, node, recipe, project, tmp_path, monkeypatch, lock, release, version
):
    pinned = {"": {"dependencies": {"demo-cli": "1.0.0"}}, "node_modules/demo-cli": {"version": "1.0.0"}}
    (project / "pins").mkdir()
    for folder, locked in (project, {"": {}}), (project / "pins", pinned):
        (folder / "package.json").write_text(json.dumps(locked[""]))
        (folder / "package-lock.json").write_text(json.dumps({"lockfileVersion": 3, "packages": locked}))
    (project / "main.js").write_text('console.log(require("demo-cli/package.json").version)')
    monkeypatch.chdir(tmp_path)
    added = recipe(f'kind = "npm-project"\nadded = ["demo-cli"]\nlock = "{lock}"')
    built = build(at_release(added, release) if release else added)
    assert (built.added, output(node.path, built.path / "main.js")) == (f"demo-cli {version}", version)
    assert not (built.path / "node_modules/demo-cli").is_symlink()
    assert not (built.path / "node_modules/demo-cli/seen").exists()


def test_a_lock_pins_the_dependencies_of_its_own_version_only(demo, recipe, project, tmp_path):
    listing = json.loads((tmp_path / "registry/demo-cli").read_text())
    url = listing["versions"]["1.0.0"]["dist"]["tarball"].rpartition("/")[0]
    needs = {"name": "outer", "dependencies": {"demo-cli": "*"}}
    versions = {
        each: publish(each, tmp_path / each, tmp_path / "registry", url, **needs)
        for each in ("3.0.0", "4.0.0")
    }
    (tmp_path / "registry/outer").write_text(json.dumps({"name": "outer", "versions": versions}))

    def inner(built):
        return output(built.path.parents[1] / "demo-cli/demo")

    def lock(version):
        packages = {
            "": {"dependencies": {"outer": "3.0.0"}},
            "node_modules/outer": {"version": "3.0.0", "bin": {"demo": "demo"}, **needs},
            "node_modules/demo-cli": {"version": version},
        }
        (project / "lock.json").write_text(json.dumps({"lockfileVersion": 3, "packages": packages}))

    table = 'kind = "npm"\npackage = "outer"\nlock = "lock.json"\nversion = '
    pinned = recipe(table + '"3.0.0"')
    lock("1.0.0")
    assert inner(build(pinned)) == "1.0.0"
    assert inner(build(at_release(pinned, "4.0.0"))) == "2.0.0"
    lock("2.0.0")
    assert status(pinned).state == "will be provisioned"
    with pytest.raises(InputError, match=r"lock\.json is not a lock file for outer@4\.0\.0"):
        build(recipe(table + '"4.0.0"'))


def test_every_shipped_package_has_a_lock_that_names_no_registry():
    shipped = [each for each in recipes().values() if each.kind == "npm"]
    assert shipped
    for each in shipped:
        packages = json.loads((each.folder / each.lock).read_text())["packages"]
        assert packages.pop("")["dependencies"] == {each.package: each.version}
        assert all("integrity" in entry and "resolved" not in entry for entry in packages.values())


def test_the_users_own_binary_is_used_in_place(demo, tmp_path, cache, monkeypatch):
    own = script(tmp_path / "own", "echo '3.1.4 (Demo)'")
    monkeypatch.setenv("DEMO", str(own))
    assert (build(demo).path, build(demo).version) == (own, "3.1.4")
    assert not (cache / "builds").exists()


def test_a_version_that_does_not_exist_is_named(demo):
    with pytest.raises(BuildError, match=r"provisioning demo-cli@9\.9\.9 failed"):
        build(demo, version="9.9.9")


def test_a_setting_that_means_nothing_lists_what_it_may_be(demo, monkeypatch):
    monkeypatch.setenv("DEMO", "lastest")
    with pytest.raises(InputError, match=r"(?s)DEMO is 'lastest'.*latest"):
        build(demo)
