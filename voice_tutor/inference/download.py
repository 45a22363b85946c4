"""Downloads one model file from the Hugging Face hub or a mirror: resumable, checked by SHA-256.

huggingface_hub is not used, because it does not resume, sends the user's token to a mirror, and
fetches Xet files from other hosts.
"""

import hashlib
import os
import sys
import threading
from contextlib import suppress
from pathlib import Path

import httpx2
from rich.console import Console
from rich.progress import Progress

from voice_tutor.errors import UserError

DEFAULT_ENDPOINT = "https://huggingface.co"
NETWORK_HINT = (
    "Check the network and any proxy, set HF_ENDPOINT to a mirror (in mainland China,"
    " https://hf-mirror.com), or copy a models folder to VOICE_TUTOR_MODELS."
)
TIMEOUT_S = 10
MAX_TIMEOUT_S = 3600


def download_file(url_path: str, target: Path, size: int, sha256: str, is_quiet: bool = False) -> None:
    """Download to `target`, resuming from any partial content, and verify `sha256`."""
    endpoint = os.environ.get("HF_ENDPOINT", "").strip().rstrip("/") or DEFAULT_ENDPOINT
    url = f"{endpoint}/{url_path}"
    target.parent.mkdir(parents=True, exist_ok=True)
    target.touch()
    was_empty = not target.stat().st_size
    while (offset := target.stat().st_size) < size:
        if os.environ.get("HF_HUB_OFFLINE", "").lower() in ("1", "true", "yes", "on"):
            raise UserError(f"Cannot download {url}: HF_HUB_OFFLINE is set.\n{NETWORK_HINT}")
        try:
            _append_remainder(url, target, offset, size, is_quiet)
        except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
            if target.stat().st_size > offset:  # the connection was cut, so resume
                continue
            cause = f"{type(error).__name__}: {error}".splitlines()[0]
            raise UserError(f"Cannot download {url} ({cause}).\n{NETWORK_HINT}") from error
        break
    with target.open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() == sha256:
            return
    target.unlink()
    if was_empty:
        raise UserError(f"{url} sent a file with the wrong SHA-256 hash.\n{NETWORK_HINT}")
    download_file(url_path, target, size, sha256, is_quiet)  # the resumed bytes may have been corrupt


def _append_remainder(url: str, target: Path, offset: int, size: int, is_quiet: bool) -> None:
    headers = {"accept-encoding": "identity"} | ({"range": f"bytes={offset}-"} if offset else {})
    timeout = httpx2.Timeout(_get_read_timeout_s(), connect=TIMEOUT_S)
    # Warn from a timer: DNS resolution has no timeout, and the read timeout may be long.
    notice = f"No answer yet from {url}.\n{NETWORK_HINT}"
    timer = threading.Timer(TIMEOUT_S + 1, print, [notice], {"file": sys.stderr, "flush": True})
    if not is_quiet:
        timer.start()
    console = Console(stderr=True)
    try:
        with (
            httpx2.stream("GET", url, headers=headers, timeout=timeout, follow_redirects=True) as response,
            Progress(console=console, transient=True, disable=is_quiet or not console.is_terminal) as progress,
        ):
            timer.cancel()
            is_resumed = response.raise_for_status().status_code == httpx2.codes.PARTIAL_CONTENT
            task = progress.add_task(target.name, total=size)
            with target.open("ab" if is_resumed else "wb") as file:
                for chunk in response.iter_bytes():
                    file.write(chunk)
                    progress.update(task, completed=file.tell())
                    if file.tell() > size:
                        break
    finally:
        timer.cancel()


def _get_read_timeout_s() -> float:
    """Return HF_HUB_DOWNLOAD_TIMEOUT, which users raise for a slow caching proxy."""
    with suppress(KeyError, ValueError):
        return min(max(int(os.environ["HF_HUB_DOWNLOAD_TIMEOUT"]), 1), MAX_TIMEOUT_S)
    return TIMEOUT_S
