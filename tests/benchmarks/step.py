"""One timed step of a workload, in a process of its own. `orca run` also loads `pipeline`."""

import json
import os
import resource
import sys
import time

import orca_core as orca
from tests.benchmarks.workloads import WORKLOADS

workload = WORKLOADS[os.environ["BENCH_WORKLOAD"]]
pipeline = orca.Pipeline("bench")
with pipeline:
    workload.declare()


def through_python():
    pipeline.run(progress=False)
    return pipeline.result.column(workload.output)


def through_dagster():
    assert dagster.materialize(assets, resources=definitions.resources, run_config=quiet).success
    return orca.Store().read("bench", "result")[workload.output].to_list()


if __name__ == "__main__":
    if sys.argv[1] == "dagster":
        import dagster

        from orca_dagster import build_definitions

        definitions = build_definitions(pipeline)
        assets, quiet = (
            definitions.assets,
            {"loggers": {"console": {"config": {"log_level": "ERROR"}}}},
        )
    work = {"plain": workload.plain, "python": through_python, "dagster": through_dagster}
    began = time.perf_counter()
    values = work[sys.argv[1]]()
    seconds = time.perf_counter() - began
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> (
        20 if sys.platform == "darwin" else 10
    )
    print(json.dumps({"seconds": seconds, "peak": peak, "total": workload.total(values)}))
