"""Write the store that later versions must open. Run it only to add a new format's.

python -m tests.store.make_fixture
"""

import shutil
import tempfile
from contextlib import chdir, suppress
from pathlib import Path

import polars as pl

import orca_core as orca
from orca_core.store.store import FORMAT_VERSION
from tests.store import lab

EARLIER, LATEST = [1, 2, 3], [1, 2, 4, 5]


def main():
    archive = Path(__file__).absolute().with_name(f"format{FORMAT_VERSION}")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        store = orca.Store("store")
        lab.full(store, [1, 2, 9]).run()
        lab.full(store, EARLIER).run()
        store.gc("0s")  # leaves checkpoints
        lab.full(store, EARLIER).run(run_id="earlier")
        lab.full(store, LATEST).run()
        for part in "01":
            lab.plain(store, LATEST, "parts").run(partition=orca.Partition("part", part))
        with suppress(orca.RowsFailedError):
            lab.plain(store, [-1], "failing").run()
        store.put("ages", pl.DataFrame({"age": [30, 40]}))
        shutil.rmtree("store/.locks")
        shutil.make_archive(str(archive), "gztar", "store")


if __name__ == "__main__":
    main()
