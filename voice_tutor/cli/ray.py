"""Defines the `ray` command, which runs Ray's CLI with telemetry disabled."""

from importlib import import_module
from importlib.util import find_spec

import typer

from voice_tutor.errors import UserError

# Every argument, `--help` included, is forwarded to Ray's CLI.
CONTEXT_SETTINGS = {"allow_extra_args": True, "ignore_unknown_options": True, "help_option_names": []}


def require_ray() -> None:
    if not find_spec("ray"):
        raise UserError("A cluster needs Ray.\nInstall it with `uv sync --extra cluster`.")


def run_ray(context: typer.Context) -> None:
    """Run Ray's own command, with no request to anything outside the cluster."""
    from voice_tutor.cluster.telemetry import disable_ray_telemetry

    require_ray()
    disable_ray_telemetry()
    import_module("ray.scripts.scripts").cli(context.args, prog_name="voice-tutor ray")
