"""Run every benchmark, each in a process of its own. They print Markdown tables."""

import subprocess
import sys

NAMES = [
    "shapes",
    "skipping",
    "operators",
    "execution",
    "provenance",
    "store_growth",
    "dagster_overhead",
]

for name in NAMES:
    print(f"\n## {name}\n", flush=True)
    subprocess.run([sys.executable, "-m", f"tests.benchmarks.{name}"], check=True)
