"""Drivers and mock servers that tests and benchmarks share."""
