from datetime import UTC, datetime

import dagster as dg
import pytest

from orca_dagster import OrcaTranslator, build_definitions, on_change

EVERYTHING = {"samples", "scores", "groups", "totals"}


@pytest.mark.parametrize(
    ("partitions", "keys"),
    [
        (dg.StaticPartitionsDefinition(["a", "b"]), ["a", "b"]),
        (dg.DailyPartitionsDefinition("2024-01-01"), ["2024-01-04"]),
    ],
)
def test_a_schedule_runs_partitions(lab, partitions, keys):
    defs = lab.definitions(partitions=("subject", partitions), cron_schedule="@daily")
    now, repository = datetime(2024, 1, 5, tzinfo=UTC), defs.get_repository_def()
    with dg.instance_for_test({"telemetry": {"enabled": False}}) as instance:
        context = dg.build_schedule_context(instance, now, repository_def=repository)
        requests = defs.resolve_schedule_def("lab_schedule").evaluate_tick(context).run_requests
    assert [request.partition_key for request in requests] == keys


def test_on_change_stops_at_unchanged_data(lab):
    class Automated(OrcaTranslator):
        def get_asset_spec(self, node):
            return super().get_asset_spec(node).replace_attributes(automation_condition=on_change())

    cursor = None

    def settle(gain=2):
        nonlocal cursor
        defs, ran = build_definitions(lab.pipeline(gain), translator=Automated()), []
        while True:
            result = dg.evaluate_automation_conditions(defs, lab.instance, cursor=cursor)
            cursor, keys = result.cursor, [dg.AssetKey(["lab", label]) for label in EVERYTHING]
            if not (labels := [key.path[-1] for key in keys if result.get_num_requested(key)]):
                return sorted(ran)
            ran += lab.materialised(lab.run(defs, *labels))

    assert settle() == sorted(EVERYTHING)
    lab.run(lab.definitions(), "samples")
    assert settle() == []
    assert settle(gain=0) == ["groups", "scores", "totals"]
    lab.write(5, 6, 7, 8)
    lab.run(lab.definitions(), "samples")
    assert "scores" in settle(gain=0)
