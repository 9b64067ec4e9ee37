import dagster as dg
import pytest

import orca_core as orca
from orca_dagster import build_definitions

QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


class Lab:
    """A small pipeline on a CSV file, and a Dagster instance to run it in."""

    def __init__(self, folder, instance):
        self.instance, self.file, self.calls = instance, folder / "samples.csv", []
        self.write(1, 2, 3, 4)

    def write(self, *values):
        rows = (f"{'ab'[trial % 2]},{trial},{x}\n" for trial, x in enumerate(values))
        self.file.write_text("subject,trial,x\n" + "".join(rows))

    def pipeline(self, gain=2, **options):
        calls = self.calls

        @orca.function_pod(output_keys="y")
        def score(x: int) -> int:
            """Scale a sample."""
            calls.append(x)
            if x < 0:
                raise ValueError(f"<b>{x}</b> is *negative*")
            return abs(x) * gain

        @orca.function_pod(output_keys="total")
        def total(y: list[int]) -> int:
            return sum(y)

        with orca.Pipeline("lab", self.file.with_name("store")) as pipeline:
            samples = orca.CSVSource(self.file, ["subject", "trial"])
            scores = score.pod(samples, label="scores", **options)
            total.pod(scores.group_by("subject", label="groups"), label="totals")
        return pipeline

    def definitions(self, **options):
        return build_definitions(self.pipeline(), **options)

    def run(self, defs, *labels, job="lab_job", settings=None, config=None, **options):
        """Run a job, and forget the calls of earlier runs."""
        self.calls.clear()
        resources = {"resources": {"orca": {"config": settings}}} if settings else {}
        if labels:
            options["asset_selection"] = [dg.AssetKey(["lab", label]) for label in labels]
        return defs.resolve_job_def(job).execute_in_process(
            QUIET | resources | (config or {}), instance=self.instance, **options
        )

    def metadata(self, label):
        event = self.instance.get_latest_materialization_event(dg.AssetKey(["lab", label]))
        return {name: entry.value for name, entry in event.asset_materialization.metadata.items()}

    def totals(self, store="store"):
        return dict(orca.Store(self.file.with_name(store)).read("lab", "totals").rows())

    def log(self, result):
        return "\n".join(entry.to_json() for entry in self.instance.all_logs(result.run_id))

    @staticmethod
    def materialised(result):
        return [event.asset_key.path[-1] for event in result.get_asset_materialization_events()]


@pytest.fixture
def lab(tmp_path):
    with dg.DagsterInstance.ephemeral(settings={"telemetry": {"enabled": False}}) as instance:
        yield Lab(tmp_path, instance)
