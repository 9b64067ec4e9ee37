"""OrcaPod pipelines as Dagster assets."""
