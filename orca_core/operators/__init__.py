"""Operator kernels: pure functions from frames to a frame."""
