"""Materialise the flights example through Dagster, edit five rows, and materialise it again."""

import os
import tempfile
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import dagster as dg


def materialise(title: str, job: "dg.JobDefinition") -> None:
    """Run the job, and print what each function computed and reused."""
    result = job.execute_in_process({"loggers": {"console": {"config": {"log_level": "ERROR"}}}})
    print(f"\n{title}\n{'asset':<20}{'rows':>10}{'computed':>10}{'reused':>10}")
    for event in result.get_asset_materialization_events():
        made = event.step_materialization_data.materialization
        if "computed" in made.metadata:
            names = "dagster/row_count", "computed", "cached"
            numbers = "".join(f"{made.metadata[name].value:>10,}" for name in names)
            print(f"{made.asset_key.to_user_string():<20}{numbers}")


def main() -> None:
    """Work in a fresh folder, so that every demo starts from an empty store."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["ORCA_EXAMPLE_WORK"] = folder  # read when the example is imported
        from example_project import data, definitions

        job = definitions.defs.resolve_job_def("report")
        materialise("First run: rows with equal arguments share a call.", job)
        materialise("Nothing changed.", job)
        data.delay_flights(5, minutes=2000)
        materialise("Five flights now arrive 2,000 minutes later.", job)


if __name__ == "__main__":
    main()
