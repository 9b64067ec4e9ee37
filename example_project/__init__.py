"""Example pipelines, and the Dagster definitions that serve them."""
