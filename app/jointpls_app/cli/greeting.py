"""What `jointpls serve` prints when it is ready."""

import shlex
import socket
import sys

from jointpls_app.cli.terminal import say
from jointpls_app.settings import Settings

LINK_MINUTES = 60


def show(settings: Settings, listener: socket.socket, *, token_works: bool) -> None:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
    url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
    if not token_works:
        token = "The first token has been revoked. Make another: jointpls token create admin"
    elif settings.token:
        token = "The value of JOINTPLS_TOKEN"
    else:
        token = f"export JOINTPLS_TOKEN=$(cat {shlex.quote(str(settings.token_file))})"
    say(
        f"jointpls is serving at {url} (workers: {settings.workers}). Ctrl-C stops it.\n"
        f"  Open:   {_link(settings, url) if token_works else url}\n"
        f"  Docs:   {url}/docs\n"
        f"  Token:  {token}\n"
        f'  Try:    curl -H "Authorization: Bearer $JOINTPLS_TOKEN" {url}/api/v1/service'
    )


def _link(settings: Settings, url: str) -> str:
    from jointpls_app.services.tokens import (
        ticket,  # Loaded by now, and too slow for the top of `serve`.
    )

    token = settings.token or settings.kept_token()
    # A log is kept, and read by others.
    if not (token and sys.stdout.isatty()):
        return f"{url} and paste the token"
    # Browsers send no fragment, so no proxy can log it.
    link = f"{url}/sign-in#{ticket(token, 60 * LINK_MINUTES)}"
    return f"{link}\n          This link signs you in, for the next {LINK_MINUTES} minutes."
