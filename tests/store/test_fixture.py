import tarfile
from pathlib import Path

import orca_core as orca
from tests.store import lab
from tests.store.make_fixture import EARLIER, LATEST


def test_a_store_of_format_1_is_read_reused_and_looked_after():
    with tarfile.open(Path(__file__).with_name("format1.tar.gz")) as archive:
        archive.extractall("store", filter="data")
    store = orca.Store("store")
    assert store.check().ok
    assert lab.held("store") == lab.expected(LATEST)
    assert lab.held("store", run="earlier") == lab.expected(EARLIER)
    assert sorted(store.read("parts", "out")["y"]) == lab.expected(LATEST)["out"]
    assert "negative" in store.errors("failing", "out")["error"][0]
    assert orca.DatasetSource(store, "ages").to_polars()["age"].to_list() == [30, 40]

    lab.calls()
    lab.full(store, [*EARLIER, 6]).run()
    assert lab.calls() == [("double", 6), ("render", 12), ("widen", 12)]
    store.gc("0s")
    assert lab.held("store") == lab.expected([*EARLIER, 6]) and store.check().ok
