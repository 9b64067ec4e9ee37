import shutil
from pathlib import Path

import dagster as dg

import orca_core as orca


def test_a_multiprocess_run_is_re_executed_from_its_failure():
    shutil.copy(Path(__file__).with_name("location.py"), "location.py")
    job = dg.build_reconstructable_job(
        "location", "multiprocess_job", reconstructor_working_directory=str(Path.cwd())
    )
    Path("broken").touch()
    with dg.instance_for_test({"telemetry": {"enabled": False}}) as instance:
        failed = dg.execute_job(job, instance)
        assert not failed.success
        Path("broken").unlink()
        options = dg.ReexecutionOptions.from_failure(failed.run_id, instance)
        workers = {"resources": {"orca": {"config": {"workers": 2}}}}  # they must let the step end
        again = dg.execute_job(job, instance, run_config=workers, reexecution_options=options)
    assert [event.step_key for event in again.get_step_success_events()] == ["counting__logged"]
    assert Path("calls.txt").read_text().split() == ["0", "1", "2", "3", "2"]
    assert orca.Store("store").read("counting", "logged")["y"].to_list() == [0, 10, 20, 30]
