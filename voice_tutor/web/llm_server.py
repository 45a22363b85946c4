"""Saves, tests and removes the kiosk's LLM server, and swaps the router that new lessons use."""

import asyncio
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from voice_tutor.bootstrap import create_llm_router, print_warning
from voice_tutor.config import SavedServer, get_saved_server_path, load_saved_server, load_settings
from voice_tutor.errors import UserError
from voice_tutor.llm import hosts
from voice_tutor.session.factory import SessionFactory
from voice_tutor.storage.private_files import write_private_file

if TYPE_CHECKING:
    from voice_tutor.llm.health_check import Finding
    from voice_tutor.llm.router import LlmRouter

MAX_WARNING_COUNT = 5
MAX_FIELD_LENGTH = 4000


def validate_server(server: SavedServer) -> None:
    """Raise `UserError` if `server` cannot be used. The message contains none of its values."""
    key = server.key.get_secret_value()
    if not all(text.isprintable() and len(text) <= MAX_FIELD_LENGTH for text in (server.url, server.model, key)):
        raise UserError(f"A field has a control character, or over {MAX_FIELD_LENGTH} characters.")
    if " " in server.url or not (base_url := hosts.parse_base_url(server.url)):
        raise UserError("The URL must start with http:// or https://, and usually ends in /v1.")
    if base_url.userinfo or base_url.query or base_url.fragment:
        raise UserError("The URL cannot hold a password, ? or #. Put the key in its own field.")
    if not server.model:
        raise UserError("Give the model's name, such as qwen3:8b.")
    if not key.isascii() or " " in key:
        raise UserError("The key has a space or a non-ASCII character. Copy it again.")
    if hosts.exposes_credentials(base_url, key):
        raise UserError("The key would be sent unencrypted. Use https://, or an address on your own network.")


@dataclass
class LlmServerManager:
    factory: SessionFactory
    warnings: deque[str] = field(default_factory=lambda: deque(maxlen=MAX_WARNING_COUNT))  # of `factory.llm`
    _lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    def report_warning(self, text: str) -> None:
        self.warnings.append(text)
        print_warning(text)

    async def save_server(self, server: SavedServer, removes_key: bool) -> bool:
        """An empty key keeps the stored one if the URL is unchanged. Return whether a new URL discarded that key."""
        async with self._lock:
            try:
                previous = load_saved_server()
            except UserError:  # a corrupt file is replaced
                previous = None
            omits_key = bool(previous and previous.key and not (server.key or removes_key))
            if previous and omits_key and previous.has_url(server.url):
                server = server.model_copy(update={"key": previous.key})
            validate_server(server)
            await asyncio.to_thread(write_private_file, get_saved_server_path(), server.serialize_with_key())
            await self._replace_router()
            return omits_key and not server.key

    async def remove_server(self) -> None:
        async with self._lock:
            await asyncio.to_thread(get_saved_server_path().unlink, missing_ok=True)
            await self._replace_router()

    async def test_server(self) -> list[Finding]:
        """Test the server in use with a separate router. If it passes, lessons retry it at once."""
        if not (llm := await _create_router(lambda _: None)):
            raise UserError("No server is set.")
        from voice_tutor.llm.health_check import check_server

        findings = await check_server(llm)
        if self.factory.llm and all(finding.status != "FIX" for finding in findings):
            self.warnings.clear()
            for client in self.factory.llm.clients:
                client.circuit_breaker.record_success()
        return findings

    async def _replace_router(self) -> None:
        """A running lesson keeps the router that it started with."""
        self.warnings.clear()
        self.factory.llm = None  # if the settings fail to load, the previous server must not stay in use
        self.factory.llm = await _create_router(self.report_warning)


async def _create_router(on_warning: Callable[[str], None]) -> LlmRouter | None:
    """Use a thread, since the first call imports `openai`."""
    return await asyncio.to_thread(lambda: create_llm_router(load_settings(), on_warning))
