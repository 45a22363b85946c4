"""ASGI middleware that checks the Host, Origin and size of requests and adds security headers."""

import ipaddress
from collections.abc import Awaitable, Callable
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from voice_tutor.roster.sheets import MAX_FILE_BYTES

MAX_MESSAGE_BYTES = 16_384  # for a request body or a WebSocket message
MAX_LESSON_UPLOAD_BYTES = 50_000_000
# Additional body bytes, by the first two path segments. The allowance for lesson files includes multipart headers.
UPLOAD_LIMITS = {
    "/teacher/roster": MAX_FILE_BYTES,
    "/teacher/hand-in": MAX_LESSON_UPLOAD_BYTES + 200_000,
    "/teacher/scenes": 1_000_000,
}
SECURITY_HEADERS = {
    "content-security-policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none';"
    " form-action 'self'; object-src 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-store",  # learners share the browser
}


def is_ip_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


class RequestValidationMiddleware:
    def __init__(
        self,
        app: ASGIApp,
        allowed_hosts: set[str],
        allow_any_ip: bool,
        localize_message: Callable[[Scope, str], Awaitable[str]],
    ) -> None:
        """`allow_any_ip` accepts any IP literal as Host, since DNS rebinding needs a hostname."""
        self._app, self._allowed_hosts, self._allow_any_ip = app, allowed_hosts, allow_any_ip
        self._localize_message = localize_message

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in SECURITY_HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        rejection = None if scope["type"] == "lifespan" else self._validate_request(scope)
        if rejection is None:
            await self._app(scope, receive, send_with_headers)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            message, status = rejection
            response = PlainTextResponse(await self._localize_message(scope, message), status)
            await response(scope, receive, send_with_headers)

    def _validate_request(self, scope: Scope) -> tuple[str, int] | None:
        """Return (message, HTTP status) if the request must be rejected, otherwise None."""
        headers = Headers(scope=scope)
        host = headers.get("host", "").lower()
        try:
            hostname = urlsplit(f"//{host}").hostname or ""
        except ValueError:
            hostname = ""
        if hostname not in self._allowed_hosts and not (self._allow_any_ip and is_ip_address(hostname)):
            return "The kiosk does not go by that name. Start it with --name to add one.", 400
        expected_origin = f"{'https' if scope['scheme'] in ('https', 'wss') else 'http'}://{host}"
        if headers.get("origin", expected_origin).lower() != expected_origin:
            return "That request came from another site.", 403
        if "transfer-encoding" in headers:
            return "A request must state its length.", 411
        max_bytes = MAX_MESSAGE_BYTES + UPLOAD_LIMITS.get("/".join(scope["path"].split("/")[:3]), 0)
        if int(headers.get("content-length", 0)) > max_bytes:
            return f"That is over the limit of {max_bytes // 1000:,} kB.", 413
        return None
