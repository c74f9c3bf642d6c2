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
