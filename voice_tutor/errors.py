"""Defines the exception whose message is shown to users."""


class UserError(Exception):
    """An error that the user can resolve. The message states the cause and the fix."""
