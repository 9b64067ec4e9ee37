"""Pods: what users call on streams to make new ones."""
