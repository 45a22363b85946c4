"""Keeps Ray from sending requests outside the cluster."""

import os
from importlib import import_module
from typing import Any


def disable_ray_telemetry() -> None:
    """Patch Ray in this process. Call it before `ray.init` or `ray start` creates a node.

    With the dashboard and usage statistics both off, a head node still starts a dashboard process.
    That process queries three cloud metadata addresses, and `ray start` has it report to Ray's
    makers that statistics are off. No setting prevents either, so the process is not started.
    """
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    node: Any = import_module("ray._private.node").Node
    tpu: Any = import_module("ray._private.accelerators.tpu")
    # TPU detection queries Google's metadata server if the machine has a matching device file.
    for owner, name in (node, "start_api_server"), (tpu, "_get_tpu_metadata"):
        getattr(owner, name)  # raises AttributeError if Ray has renamed it, before any node starts
        setattr(owner, name, lambda *_, **__: None)
