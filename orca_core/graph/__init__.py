"""Immutable nodes, their hashes, and the trackers that record them."""
