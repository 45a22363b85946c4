"""The teacher's password-protected pages: HTML forms, rendered on the server."""
