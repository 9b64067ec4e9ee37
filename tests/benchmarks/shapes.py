"""Each workload cold, unchanged and edited, through Python, `orca` and Dagster.

python -m tests.benchmarks.shapes [--python] [WORKLOAD ...]
"""

import json
import math
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

ROOT = Path(__file__).parents[2]
HEAVY = ("ten_million", "blobs")  # through Python only: the other interfaces add a constant
STEPS = ("cold", "unchanged", "edited")


def step(interface, name, edited):
    environment = os.environ | {"PYTHONPATH": str(ROOT), "ORCA_STORE": "store"}
    environment |= {"BENCH_WORKLOAD": name, "BENCH_EDIT": name if edited else ""}
    command = [sys.executable, "-m", "tests.benchmarks.step", interface]
    if interface == "orca":
        command = [Path(sys.executable).with_name("orca"), "run", "tests.benchmarks.step:pipeline"]
    began = time.perf_counter()
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return (
        {"seconds": time.perf_counter() - began} if interface == "orca" else json.loads(done.stdout)
    )


def write(name, edited):
    from tests.benchmarks.workloads import WORKLOADS

    WORKLOADS[name].write(edited)
    time.sleep(0.05)  # a file this fresh is not trusted by its timestamp


def apart(function, *arguments):
    """Call in another process, since a child's peak memory starts at that of its parent."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def titles():
    from tests.benchmarks.workloads import WORKLOADS

    return {name: workload.__doc__ for name, workload in WORKLOADS.items()}


def measure(name, interface):
    results = []
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for each in STEPS:
            if each != "unchanged":
                apart(write, name, each == "edited")
            results.append(step(interface, name, each == "edited"))
        plain = step("plain", name, True) if interface != "orca" else None
        assert not plain or math.isclose(plain["total"], results[-1]["total"]), name
        shutil.rmtree("store")
    return results, plain


def main(arguments):
    interfaces = ["python"] if "--python" in arguments else ["python", "orca", "dagster"]
    known = apart(titles)
    print(f"| Workload | Plain | {' | '.join(interfaces)} | Python / plain | Peak MB |")
    print("|---" * (4 + len(interfaces)) + "|")
    for name in [name for name in arguments if name in known] or known:
        runs = [measure(name, each) for each in interfaces[: 1 if name in HEAVY else None]]
        (python, plain), times = runs[0], [[each["seconds"] for each in run] for run, _ in runs]
        cells = [known[name], f"{plain['seconds']:.3f}"]
        cells += [" / ".join(f"{seconds:.2f}" for seconds in run) for run in times]
        cells += [""] * (len(interfaces) - len(runs))
        cells.append(" / ".join(f"{seconds / plain['seconds']:.1f}" for seconds in times[0]))
        print(f"| {' | '.join(cells)} | {max(each['peak'] for each in python):,} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
