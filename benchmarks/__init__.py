"""Benchmarks. Run each module with `python -m`; docs/benchmarks.md has the results."""

import voice_tutor  # noqa: F401  # sets environment variables before numpy is imported
