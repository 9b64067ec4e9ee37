"""Row-cached, traceable pipelines."""
