"""Evaluation: the one evaluator, its two runners, and the executors that make calls."""
