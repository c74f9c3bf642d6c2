import yaml

from tracerig.paths import shipped
from tracerig.suite.builds import recipes_of
from tracerig.suite.catalog import all_cases


def test_the_schedule_runs_every_case_of_a_vendor_on_its_latest_release():
    workflow = yaml.safe_load((shipped() / ".github/workflows/vendors.yml").read_text())
    uses = [
        (case, each)
        for case in all_cases()
        if case.default
        for each in recipes_of(case)
        if each.kind == "npm"
    ]
    assert workflow["jobs"]["case"]["strategy"]["matrix"]["case"] == sorted({case.name for case, _ in uses})
    assert workflow["env"] == {recipe.setting: "latest" for _, recipe in uses}


def test_the_main_job_runs_on_every_supported_python():
    job = yaml.safe_load((shipped() / ".github/workflows/ci.yml").read_text())["jobs"]["python"]
    assert job["strategy"]["matrix"]["python"] == ["3.11", "3.12", "3.13", "3.14"]
    assert {"run": "./nox -s go-net-http -- --strict"} in job["steps"]
