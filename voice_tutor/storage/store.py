"""The boundary of `storage`: runs its functions, which take a `Database` first, on the right thread."""

import asyncio
import logging
import sqlite3
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Concatenate

from sqlite_utils import Database

from voice_tutor.storage.connection import connect_database, open_database

__all__ = ["Database", "DatabaseError", "Store", "open_threaded_store"]
DatabaseError = sqlite3.Error


@dataclass(frozen=True)
class Writer:
    executor: ThreadPoolExecutor  # has one thread, which owns `db`
    db: Database
    path: Path


class Store:
    """Runs writes in submission order: on the `writer` thread if there is one, and otherwise inline.

    `db` belongs to the creating thread. Use it for short indexed reads, which in WAL mode never wait for a lock.
    """

    def __init__(self, db: Database, writer: Writer | None = None) -> None:
        self.db, self._writer = db, writer
        self.writer_db = writer.db if writer else db
        self.unsaved_llm_calls: list[tuple[str, bool]] = []  # (day, is_guest) of each call missing from `call_counts`

    def submit[Result](self, operation: Callable[[Database], Result]) -> Future[Result]:
        """Queue `operation` without waiting for it. Its exception is logged, or raised if it runs inline."""
        if self._writer:
            future = self._writer.executor.submit(operation, self.writer_db)
            future.add_done_callback(_log_failure)
        else:
            (future := Future[Result]()).set_result(operation(self.writer_db))
        return future

    async def write[**P, Result](
        self, operation: Callable[Concatenate[Database, P], Result], *args: P.args, **kwargs: P.kwargs
    ) -> Result:
        """Return the result of `operation`, which runs after all earlier writes even if the caller is cancelled."""
        if not self._writer:
            return operation(self.writer_db, *args, **kwargs)
        future = self._writer.executor.submit(operation, self.writer_db, *args, **kwargs)
        return await asyncio.shield(asyncio.wrap_future(future))

    async def read[**P, Result](
        self, query: Callable[Concatenate[Database, P], Result], *args: P.args, **kwargs: P.kwargs
    ) -> Result:
        """Return the result of a long `query`, which runs on a worker thread with a read-only connection."""

        def run_query(path: Path) -> Result:
            with connect_database(path) as db:
                db.execute("PRAGMA query_only = ON")
                return query(db, *args, **kwargs)

        if not self._writer:
            return query(self.db, *args, **kwargs)
        return await asyncio.to_thread(run_query, self._writer.path)


@contextmanager
def open_threaded_store(path: Path) -> Iterator[Store]:
    """Open the database at `path` with a writer thread. On exit, wait for the queued writes."""
    with ThreadPoolExecutor(1, "storage") as executor:
        writer_stack = ExitStack()  # a connection must open and close on the thread that uses it
        try:
            writer_db = executor.submit(lambda: writer_stack.enter_context(open_database(path))).result()
            with connect_database(path) as db:
                db.execute("PRAGMA query_only = ON")
                yield Store(db, Writer(executor, writer_db, path))
        finally:
            executor.submit(writer_stack.close).result()


def _log_failure[Result](future: Future[Result]) -> None:
    if error := future.exception():
        logging.error("A database write failed.", exc_info=error)
