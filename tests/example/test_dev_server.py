"""Plain `dagster dev` on workspace.yaml, with its daemon, and Chromium on its UI."""

import json
import os
import re
import runpy
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import dagster as dg
import pytest
import requests
from dagster_graphql import DagsterGraphQLClient
from playwright.sync_api import expect, sync_playwright

import orca_core as orca
from example_project import data

ROOT = Path(__file__).parents[2]
LOCATION = ROOT / "tests" / "dagster" / "location.py"
MORE = "  - python_file: {relative_path: location.py, location_name: more}\n"
PATIENCE = 300
OFFLINE = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


def eventually(look):
    """The first true value that `look` gives."""
    deadline = time.monotonic() + PATIENCE
    while not (found := look()):
        assert time.monotonic() < deadline, "It did not happen in time."
        time.sleep(0.25)
    return found


def unused_port():
    """One below those that the system hands out, so that no other test gets it meanwhile."""
    return next(port for port in range(20_000 + os.getpid() % 10_000, 32_768) if not listens(port))


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Server:
    def __init__(self, home, port):
        self.home, self.port, self.url = home, port, f"http://127.0.0.1:{port}"
        self.instance = dg.DagsterInstance.from_config(str(home))
        self.client = DagsterGraphQLClient("127.0.0.1", port)

    def change(self, mutation):
        query = {"query": f"mutation {{ {mutation} {{ __typename }} }}"}
        reply = requests.post(f"{self.url}/graphql", json=query, timeout=PATIENCE).text
        assert "error" not in reply.lower()

    def switch_on(self, kind, location, name):
        selector = (
            f'repositoryLocationName: "{location}", repositoryName: "__repository__", '
            f'{kind}Name: "{name}"'
        )
        self.change(f"start{kind.title()}({kind}Selector: {{{selector}}})")

    def backfill(self, pipeline, labels, partitions):
        keys = ", ".join(f'{{path: ["{pipeline}", "{label}"]}}' for label in labels)
        wanted = f"assetSelection: [{keys}], partitionNames: {json.dumps(partitions)}"
        self.change(f"launchPartitionBackfill(backfillParams: {{{wanted}}})")

    def finished(self, **filters):
        """The first run that fits, once it has ended."""
        runs = dg.RunsFilter(**filters)
        first = eventually(lambda: self.instance.get_runs(runs, limit=1, ascending=True))[0].run_id
        eventually(lambda: self.instance.get_run_by_id(first).is_finished)
        return self.instance.get_run_by_id(first)

    def run(self, job):
        assert self.finished(run_ids=[self.client.submit_job_execution(job)]).is_success

    def computed(self, *key):
        event = self.instance.get_latest_materialization_event(dg.AssetKey(key))
        return event.asset_materialization.metadata["computed"].value


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """It runs in a copy of the project's root, whose workspace has one more code location."""
    home = tmp_path_factory.mktemp("home")
    for file in (ROOT / "pyproject.toml", ROOT / "example_project" / "dagster.yaml", LOCATION):
        shutil.copy(file, home)
    (home / "example_project").symlink_to(ROOT / "example_project")
    (home / "workspace.yaml").write_text((ROOT / "workspace.yaml").read_text() + MORE)
    started = Server(home, unused_port())
    environment = {"DAGSTER_HOME": str(home), "ORCA_EXAMPLE_WORK": str(home / "work")}
    process = subprocess.Popen(
        [sys.executable, "-m", "dagster", "dev", "--port", str(started.port)],
        cwd=home,
        env=os.environ | environment | {"DAGSTER_DISABLE_TELEMETRY": "1"},
        start_new_session=True,
    )
    try:
        eventually(lambda: listens(started.port) or process.poll() is not None)
        # The daemon takes a minute over each of these, which passes during the other tests.
        started.backfill("parted", ["rows", "all"], ["0", "1"])
        started.switch_on("schedule", "more", "timed_schedule")
        yield started
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("The UI tests need Chromium, and there is none on PATH.")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        page = browser.new_page(viewport={"width": 1500, "height": 1500})
        page.set_default_timeout(PATIENCE * 1000)
        expect.set_options(timeout=PATIENCE * 1000)
        page.add_init_script("localStorage.setItem('communityNux', '1')")  # no welcome dialog
        yield page
        browser.close()


def entry(page, name):
    """The value of a metadata entry on an asset's page."""
    rows = page.get_by_role("row").filter(has=page.get_by_text(name, exact=True))
    return rows.get_by_role("cell").last


def follow_trace(page, server, job):
    page.get_by_role("link", name="trace").first.click()
    expect(page.get_by_text("No errors")).to_be_visible()
    page.get_by_role("button", name="Launch Run").click()
    page.wait_for_url("**/runs/*")
    assert server.finished(job_name=job).is_success
    page.reload()  # with the whole log, which then no longer moves under the pointer
    page.get_by_text("[Show Markdown]").click()
    drawing = page.get_by_role("img", name="provenance")
    eventually(lambda: drawing.evaluate("image => image.naturalWidth"))
    page.get_by_role("dialog").get_by_role("button", name="Close").click()


def test_materialise_read_the_counts_and_follow_a_trace(page, server):
    page.goto(f"{server.url}/locations/example/jobs/report")
    page.get_by_role("button", name="Materialize all").click()
    assert server.finished(job_name="report").is_success
    page.goto(f"{server.url}/assets/flights/arrivals")
    expect(entry(page, "computed")).to_have_text(re.compile("^20,?973$"))
    expect(entry(page, "cached")).to_have_text(re.compile("^315,?803$"))
    entry(page, "preview").get_by_text("[Show Markdown]").click()
    follow_trace(page, server, "flights_trace")
    expect(page.get_by_text("dep_delay", exact=True)).to_be_attached()
    expect(page.get_by_text("carrier=9E,flight=2900").first).to_be_attached()


def test_markup_in_a_tag_or_an_error_shows_as_text(page, server):
    markup = runpy.run_path(LOCATION)["MARKUP"]
    server.run("marked_job")
    page.goto(f"{server.url}/assets/marked/picky?view=checks")
    expect(page.get_by_text(f"ValueError: {markup}").first).to_be_attached()
    page.goto(f"{server.url}/assets/marked/picky")
    expect(page.get_by_role("cell", name=markup, exact=True)).to_have_text(markup)
    follow_trace(page, server, "marked_trace")


def test_the_sensor_recomputes_exactly_one_edited_row(server):
    if not server.instance.get_runs(dg.RunsFilter(job_name="report")):
        server.run("report")
    data.delay_flights(1, 2000, server.home / "work" / "data")
    server.switch_on("sensor", "example", "flights_sensor")
    assert server.finished(tags={"dagster/sensor_name": "flights_sensor"}).is_success
    assert [server.computed("flights", label) for label in ("arrivals", "summary")] == [1, 1]


def test_terminating_a_run_keeps_its_finished_rows(server):
    hold, calls = server.home / "hold", server.home / "calls.txt"
    hold.touch()
    run_id = server.client.submit_job_execution("counting_job")
    eventually(lambda: calls.exists() and "2" in calls.read_text())
    eventually(
        lambda: any("2 of 4 calls" in e.user_message for e in server.instance.all_logs(run_id))
    )
    server.client.terminate_run(run_id)
    assert server.finished(run_ids=[run_id]).status is dg.DagsterRunStatus.CANCELED
    hold.unlink()
    server.run("counting_job")
    assert calls.read_text().split() == ["0", "1", "2", "2", "3"]


def test_a_schedule_tick_runs(server):
    assert server.finished(tags={"dagster/schedule_name": "timed_schedule"}).is_success
    assert server.instance.get_latest_materialization_event(dg.AssetKey(["timed", "rows"]))


def test_an_asset_backfill_runs_each_partition_and_then_the_node_that_needs_all(server):
    eventually(
        lambda: server.instance.get_latest_materialization_event(dg.AssetKey(["parted", "all"]))
    )
    assert server.instance.get_materialized_partitions(dg.AssetKey(["parted", "rows"])) == {*"01"}
    assert orca.Store(server.home / "store").read("parted", "all")["x"].to_list() == [[0, 10]]
