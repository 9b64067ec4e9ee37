"""The real `dagster dev` on workspace.yaml, with its daemon, and Chromium on its UI."""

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

from example_project import data

ROOT = Path(__file__).parents[2]
LOCATION = ROOT / "tests" / "dagster" / "location.py"
PATIENCE = 180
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


class Server:
    def __init__(self, home, port):
        self.home, self.port, self.url = home, port, f"http://127.0.0.1:{port}"
        self.instance = dg.DagsterInstance.from_config(str(home))
        self.client = DagsterGraphQLClient("127.0.0.1", port)

    def is_up(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def switch_on(self, kind, location, name):
        selector = (
            f'repositoryLocationName: "{location}", repositoryName: "__repository__", '
            f'{kind}Name: "{name}"'
        )
        query = f"mutation {{ start{kind.title()}({kind}Selector: {{{selector}}}) {{__typename}} }}"
        reply = requests.post(f"{self.url}/graphql", json={"query": query}, timeout=PATIENCE).text
        assert "Error" not in reply

    def finished(self, **filters):
        """The latest run that fits, once it has ended."""
        runs = dg.RunsFilter(**filters)
        return eventually(
            lambda: next((r for r in self.instance.get_runs(runs, limit=1) if r.is_finished), None)
        )

    def run(self, job):
        assert self.finished(run_ids=[self.client.submit_job_execution(job)]).is_success

    def computed(self, *key):
        event = self.instance.get_latest_materialization_event(dg.AssetKey(key))
        return event.asset_materialization.metadata["computed"].value


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    shutil.copy(ROOT / "example_project" / "dagster.yaml", home)
    shutil.copy(LOCATION, home)
    (home / "more.yaml").write_text(
        "load_from: [{python_file: {relative_path: location.py, location_name: more}}]"
    )
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        started = Server(home, free.getsockname()[1])
    environment = {"DAGSTER_HOME": str(home), "ORCA_EXAMPLE_WORK": str(home / "work")}
    command = [sys.executable, "-m", "dagster", "dev", "-h", "127.0.0.1", "-p", str(started.port)]
    process = subprocess.Popen(
        [*command, "-w", ROOT / "workspace.yaml", "-w", home / "more.yaml"],
        cwd=home,
        env=os.environ | environment | {"DAGSTER_DISABLE_TELEMETRY": "1"},
        start_new_session=True,
    )
    try:
        eventually(lambda: started.is_up() or process.poll() is not None)
        started.switch_on("schedule", "more", "timed_schedule")  # its minute passes meanwhile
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


def follow_trace(page):
    page.get_by_role("link", name="trace").first.click()
    expect(page.get_by_text("No errors")).to_be_visible()
    page.get_by_role("button", name="Launch Run").click()
    page.get_by_text("[Show Markdown]").click()
    drawing = page.get_by_role("img", name="provenance")
    eventually(lambda: drawing.evaluate("image => image.naturalWidth"))
    page.get_by_role("button", name="Close").click()


def test_materialise_read_the_counts_and_follow_a_trace(page, server):
    page.goto(f"{server.url}/locations/example/jobs/report")
    page.get_by_role("button", name="Materialize all").click()
    assert server.finished(job_name="report").is_success
    page.goto(f"{server.url}/assets/flights/arrivals")
    expect(entry(page, "computed")).to_have_text(re.compile("^20,?973$"))
    expect(entry(page, "cached")).to_have_text(re.compile("^315,?803$"))
    entry(page, "preview").get_by_text("[Show Markdown]").click()
    follow_trace(page)
    expect(page.get_by_text("dep_delay", exact=True)).to_be_attached()
    expect(page.get_by_text("carrier=9E,flight=2900").first).to_be_attached()


def test_markup_in_a_tag_or_an_error_shows_as_text(page, server):
    markup = runpy.run_path(LOCATION)["MARKUP"]
    server.run("marked_job")
    page.goto(f"{server.url}/assets/marked/picky?view=checks")
    expect(page.get_by_text(f"ValueError: {markup}").first).to_be_attached()
    page.goto(f"{server.url}/assets/marked/picky")
    expect(page.get_by_role("cell", name=markup, exact=True)).to_have_text(markup)
    follow_trace(page)
    assert server.finished(job_name="marked_trace").is_success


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
