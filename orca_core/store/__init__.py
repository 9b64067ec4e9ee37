"""Delta tables, snapshots, runs and upkeep: the only code that writes. See docs/store.md."""
