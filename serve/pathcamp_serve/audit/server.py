"""Runs the audit pages."""

import socket
from collections.abc import Callable
from contextlib import suppress

import uvicorn

from pathcamp.errors import PathcampError
from pathcamp.settings import Settings
from pathcamp_registry import Registry
from pathcamp_serve.audit.app import create_app
from pathcamp_serve.guard import check_host


def run(settings: Settings, host: str, port: int, announce: Callable[[str], None]) -> None:
    """Serves until interrupted. `announce` gets the address once it takes connections; port 0 picks a free one."""
    check_host(host, settings.token)
    ipv6 = ":" in host
    with Registry(settings) as registry:
        # A wrong setting should fail here, not on the first page.
        registry.log(last=1)
        # Spares the first visitor the wait for every card and for S3's client. A page reports what fails here.
        with suppress(PathcampError):
            registry.snapshot()
            registry.store.owners()
        try:
            listener = socket.create_server((host, port), family=socket.AF_INET6 if ipv6 else socket.AF_INET)
        except OSError as error:
            raise PathcampError(f"Cannot listen on {host}, port {port}: {error}. Try another --port.") from None
        with listener:
            announce(f"http://{f'[{host}]' if ipv6 else host}:{listener.getsockname()[1]}")
            config = uvicorn.Config(create_app(registry, settings.token), log_level="warning", server_header=False)
            uvicorn.Server(config).run([listener])
