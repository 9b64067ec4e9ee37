"""Against moto's S3 server, on loopback."""

import io
import logging
import secrets
import threading
from concurrent.futures import ThreadPoolExecutor

import boto3
import polars as pl
import pytest
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

import orca_core as orca
from orca_core.errors import InputValidationError, SourceError, StoreError
from tests.store import lab

KEY, SECRET = "dummy-key-id", "dummy-secret-value"
ROWS = pl.DataFrame({"k": [1, 2, 3], "x": [10, 20, 30]})


class Server:
    """Notes each request. It serves one at a time, since moto's conditional put is not atomic."""

    def __init__(self):
        self.requests, self.refusal = [], None
        self._app, self._turn = DomainDispatcherApplication(create_backend_app), threading.Lock()

    def __call__(self, request, respond):
        self.requests.append((request["REQUEST_METHOD"], request["PATH_INFO"]))
        if self.refusal:
            respond("403 Forbidden", [])
            return [self.refusal]
        with self._turn:
            return list(self._app(request, respond))


@pytest.fixture(scope="module")
def server():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    http = make_server("127.0.0.1", 0, app := Server(), threaded=True)
    app.endpoint = f"http://127.0.0.1:{http.port}"
    threading.Thread(target=http.serve_forever, daemon=True).start()
    yield app
    http.shutdown()


@pytest.fixture
def settings(server):
    return {
        "AWS_ENDPOINT_URL": server.endpoint,
        "AWS_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_ALLOW_HTTP": "true",
    }


@pytest.fixture
def bucket(settings, monkeypatch):
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    bucket = boto3.resource("s3", "us-east-1").create_bucket(Bucket=f"b{secrets.token_hex(4)}")
    bucket.url = f"s3://{bucket.name}"
    return bucket


def parquet(rows):
    rows.write_parquet(buffer := io.BytesIO(), row_group_size=2)
    return buffer.getvalue()


def test_a_store_runs_collects_repairs_and_holds_no_credentials(bucket, settings):
    store = orca.Store(url := f"{bucket.url}/lab/store", storage_options=settings)
    lab.full(store, [1, 2, 3], "A/b").run()
    assert lab.full(store, [1, 2, 4], "A/b").run().computed == 3
    assert store.gc("0s").bytes > 0
    assert lab.held(url, "A/b") == lab.expected([1, 2, 4])
    table = lab.full(store, [1], "A/b").shown.table_path
    assert sorted(pl.read_delta(table, storage_options=settings)["y"]) == [2, 4, 8]

    objects = {each.key: each.get()["Body"].read() for each in bucket.objects.all()}
    shown = repr((store, store.place, store.du(), store.runs())).encode()
    assert not any(KEY.encode() in it or SECRET.encode() in it for it in [*objects.values(), shown])
    (page, *others) = [key for key in objects if key.endswith("page.txt")]
    assert len(others) == 2
    bucket.put_object(Key=page, Body=b"wrong")
    assert page in str(store.check(repair=True))
    assert lab.full(store, [1, 2, 4], "A/b").run().computed == 1


def test_an_unchanged_run_makes_the_same_few_requests_whatever_the_rows_and_history(bucket, server):
    def requests(xs):
        lab.plain(bucket.url, xs).run()
        server.requests.clear()
        assert lab.plain(bucket.url, xs).run().computed == 0
        return len(server.requests)

    counts = {requests(list(range(size))) for size in (1, 2, 3, 2000)}
    assert len(counts) == 1 and counts.pop() <= 12


def test_output_files_are_checked_with_one_listing_and_still_checked(bucket, server):
    def run(size):
        lab.plain(bucket.url, list(range(size)), function=render).run()
        server.requests.clear()
        assert lab.plain(bucket.url, list(range(size)), function=render).run().computed == 0
        return len(server.requests)

    @orca.function_pod(output_keys="page", version="1")
    def render(x: int) -> orca.File:
        (path := orca.output_dir() / "page").write_text(str(x))
        return orca.File(path)

    assert run(2) == run(12)
    next(iter(bucket.objects.filter(Prefix="files/"))).put(Body=b"wrong")
    assert lab.plain(bucket.url, list(range(12)), function=render).run().computed == 1


def test_racing_runs_agree(bucket):
    pipelines = [lab.plain(bucket.url, [1, 2, 3, 10 + n], f"p{n}", lab.draw) for n in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(orca.Pipeline.run, pipelines))
    drawn = [orca.Store(bucket.url).read(f"p{n}", "out").sort("at")["noise"] for n in range(4)]
    assert {len(each) for each in drawn} == {4} and len({tuple(each[:3]) for each in drawn}) == 1


def test_a_refusal_is_a_clear_error_that_quotes_no_credential(bucket, server, monkeypatch):
    with pytest.raises(StoreError, match="s3://absent-bucket"):
        lab.plain("s3://absent-bucket/store", [1]).run()
    monkeypatch.setattr(server, "refusal", f"<Error>Unknown key {KEY}</Error>".encode())
    with pytest.raises(StoreError, match=r"403 Forbidden.*Unknown key \*\*\*"):
        lab.plain(bucket.url, [1]).run()
    with pytest.raises(InputValidationError) as refused:
        orca.Store(f"s3://{KEY}:{SECRET}@{bucket.name}")
    assert SECRET not in str(refused.value)


@pytest.mark.parametrize("kind", ["parquet", "folder", "glob", "csv", "delta"])
def test_a_table_source_is_read_only_when_it_changed(bucket, server, settings, kind):
    def write(rows):
        if kind == "delta":
            rows.write_delta(f"{bucket.url}/t", mode="overwrite", storage_options=settings)
        elif kind == "csv":
            bucket.put_object(Key="t.csv", Body=rows.write_csv().encode())
        else:
            bucket.put_object(Key="t/a b~é.parquet", Body=parquet(rows))

    def source():
        make, path = {
            "parquet": (orca.ParquetSource, "t/a b~é.parquet"),
            "folder": (orca.ParquetSource, "t"),
            "glob": (orca.ParquetSource, "t/*.parquet"),
            "csv": (orca.CSVSource, "t.csv"),
            "delta": (orca.DeltaTableSource, "t"),
        }[kind]
        return make(f"{bucket.url}/{path}", ["k"])

    with pytest.raises(SourceError, match=bucket.url):
        source().to_polars()
    with (pipeline := orca.Pipeline("lab", "store")):
        lab.double.pod(source(), label="out")
    write(ROWS)
    assert pipeline.run().computed == 3
    server.requests.clear()
    assert pipeline.run().computed == 0
    assert not [
        p for how, p in server.requests if how == "GET" and p.endswith((".parquet", ".csv"))
    ]
    assert source().span(1, 5).to_polars()["x"].to_list() == [20, 30]
    write(ROWS.with_columns(x=pl.Series([10, 20, 31])))
    assert pipeline.run().computed == 1
    assert pipeline.out.to_polars()["y"].to_list() == [20, 40, 62]


def test_files_and_folders_are_arguments_keyed_by_content(bucket, server):
    @orca.function_pod(output_keys="loud", version="1")
    def shout(file: orca.File) -> orca.Directory:
        (orca.output_dir() / "loud #1.txt").write_text(file.read_text().upper())
        return orca.Directory(orca.output_dir())

    @orca.function_pod(output_keys="text", version="1")
    def gather(loud: orca.Directory) -> str:
        return "".join(path.read_text() for path in loud.iterdir())

    def run():
        with (pipeline := orca.Pipeline("lab", f"{bucket.url}/store")):
            gather.pod(shout.pod(orca.FileSource(f"{bucket.url}/in", "{name}.txt")), label="out")
        return pipeline.run().computed, pipeline.store.read("lab", "out")["text"].to_list()

    for key, text in {"in/a.txt": "one", "in/b [1].txt": "two", "input/c.txt": "no"}.items():
        bucket.put_object(Key=key, Body=text.encode())
    assert run() == (4, ["ONE", "TWO"])
    server.requests.clear()
    assert run() == (0, ["ONE", "TWO"])
    assert not [path for _, path in server.requests if path.endswith(".txt")]
    bucket.put_object(Key="in/a.txt", Body=b"new")
    assert run() == (2, ["NEW", "TWO"])


@pytest.mark.parametrize("workers", [None, 1])
def test_storage_options_reach_files(bucket, settings, server, monkeypatch, workers):
    @orca.function_pod(output_keys="loud")
    def shout(file: orca.File) -> orca.File:
        (path := orca.output_dir() / "loud.txt").write_text(file.read_text().upper())
        return orca.File(path)

    bucket.put_object(Key="in/a.txt", Body=b"one")
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"{server.endpoint}/no-such-service")
    store = orca.Store(f"{bucket.url}/store", storage_options=settings)
    with orca.Pipeline("lab", store) as pipeline:
        shout.pod(orca.FileSource(f"{bucket.url}/in", "{name}.txt", storage_options=settings))
    assert [pipeline.run(workers=workers).computed for _ in range(2)] == [1, 0]
    assert pipeline.shout.column("loud")[0].read_text() == "ONE"
