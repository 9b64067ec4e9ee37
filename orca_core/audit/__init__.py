"""Questions to a store and a pipeline: plan, trace, impact, diff, verify."""
