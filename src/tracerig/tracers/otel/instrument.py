"""`opentelemetry-instrument`, for a workload that has a virtualenv of its own and no OpenTelemetry in it."""

import os
import runpy
import sysconfig

if __name__ == "__main__":
    os.environ["PYTHONPATH"] = sysconfig.get_path("purelib")
    runpy.run_path(
        os.path.join(sysconfig.get_path("scripts"), "opentelemetry-instrument"), run_name="__main__"
    )
