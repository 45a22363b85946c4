"""Builds the download responses for exports and backups."""

from collections.abc import Awaitable, Callable, Iterator
from tempfile import TemporaryFile
from typing import IO
from urllib.parse import quote

from fastapi import Response
from fastapi.responses import StreamingResponse

from voice_tutor.reports.service import RecordService
from voice_tutor.storage.learners import Learner
from voice_tutor.storage.store import Database
from voice_tutor.web.app_state import AppState

MEDIA_TYPES = {"csv": "text/csv", "json": "application/json", "txt": "text/plain", "html": "text/html"}


async def create_export_response(
    app_state: AppState, file_format: str, file_stem: str, selected_learners: list[Learner] | None
) -> Response:
    """Export `selected_learners`, or all learners if it is None. "html" is the first learner's progress report."""

    def write_export(db: Database, file: IO[bytes]) -> None:
        service = RecordService(db, app_state.settings, app_state.recording_store)
        learners = service.list_learners() if selected_learners is None else selected_learners
        if file_format == "html":
            file.write(service.render_page(learners[0], service.get_progress(learners[0]), max_lessons=0).encode())
        else:
            file.writelines(chunk.encode() for chunk in service.iter_export_chunks(file_format, learners))

    return await create_download_response(
        f"{file_stem}.{file_format}", MEDIA_TYPES[file_format], lambda file: app_state.store.read(write_export, file)
    )


async def create_download_response(
    file_name: str, media_type: str, write_file: Callable[[IO[bytes]], Awaitable[None]]
) -> Response:
    """Stream what `write_file` writes. A temporary file bounds memory, and a slow client holds no database lock."""

    def read_chunks() -> Iterator[bytes]:
        with file:
            file.seek(0)
            yield from iter(lambda: file.read(1 << 20), b"")

    file = TemporaryFile()  # noqa: SIM115 - `read_chunks` closes it, which deletes it
    await write_file(file)
    headers = {
        "content-disposition": f"attachment; filename*=UTF-8''{quote(file_name, safe='')}",
        "content-length": str(file.tell()),
    }
    return StreamingResponse(read_chunks(), media_type=media_type, headers=headers)
