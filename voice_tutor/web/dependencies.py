"""Request helpers for routes: the `AppState`, the client address and authentication cookies."""

from dataclasses import dataclass
from typing import Annotated, cast

from fastapi import Depends, Request, Response
from starlette.requests import HTTPConnection

from voice_tutor.web.app_state import AppState


@dataclass(frozen=True)
class AuthCookie:
    name: str
    path: str

    def get_token(self, connection: HTTPConnection) -> str:
        return connection.cookies.get(self.name, "")

    def set_token(self, token: str, request: Request, response: Response) -> None:
        is_https = request.url.scheme == "https"
        response.set_cookie(self.name, token, path=self.path, secure=is_https, httponly=True, samesite="strict")

    def clear_token(self, response: Response) -> None:
        response.delete_cookie(self.name, path=self.path)


LEARNER_COOKIE = AuthCookie("learner", "/api")
TEACHER_COOKIE = AuthCookie("teacher", "/teacher")


async def _get_app_state(connection: HTTPConnection) -> AppState:
    return cast(AppState, connection.app.state.app_state)


AppStateDependency = Annotated[AppState, Depends(_get_app_state)]


def get_client_address(connection: HTTPConnection) -> str:
    return connection.client.host if connection.client else ""
