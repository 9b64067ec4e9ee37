"""Sources: where rows enter a pipeline."""
