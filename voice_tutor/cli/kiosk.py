"""Defines the `kiosk` command."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Option

from voice_tutor.cli import options


def run_kiosk(
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 takes a free one.")] = 8000,
    host: Annotated[str, Option(metavar="ADDRESS", help="0.0.0.0 opens it to the network, with HTTPS.")] = "127.0.0.1",
    name: Annotated[list[str] | None, Option("--name", metavar="NAME", help="Another name for this machine.")] = None,
    certificate: Annotated[Path | None, Option(metavar="FILE", help="The school's, as PEM.")] = None,
    key: Annotated[Path | None, Option(metavar="FILE", help="Its key, if that is apart.")] = None,
    new_password: Annotated[bool, Option("--new-password", help="Replace the teacher's password.")] = False,
    cluster: Annotated[str | None, Option(metavar="ADDRESS", help="A Ray cluster for the models, or local.")] = None,
    whisper: options.Whisper = None,
    voice: options.Voice = None,
    compute: options.Compute = None,
) -> None:
    """Serve the learner's page at / and the teacher's at /teacher."""
    from voice_tutor.cli.kiosk_runner import create_cluster, create_listener, serve_kiosk
    from voice_tutor.config import load_settings

    settings = load_settings(whisper=whisper, voice=voice, compute=compute)
    ray_cluster = None if cluster is None else create_cluster(cluster.strip(), settings)
    with suppress(KeyboardInterrupt):
        serve_kiosk(settings, create_listener(host, port, name or [], certificate, key), new_password, ray_cluster)
