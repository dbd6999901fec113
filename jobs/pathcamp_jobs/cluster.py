"""Joining the Ray at `RAY_ADDRESS`, or starting a private one that talks to nothing but loopback."""

import logging
import os
import secrets
import signal
import site
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from pathcamp.errors import PathcampError

_QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.25"}
_PRIVATE = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_AUTH_MODE": "token"}


def is_private() -> bool:
    return not os.environ.get("RAY_ADDRESS")


@contextmanager
def ray_cluster() -> Iterator[None]:
    """A Ray for the length of the block. One that this process already has is used, and left running."""
    if (ray := sys.modules.get("ray")) and ray.is_initialized():
        yield
        return
    on_sigterm = signal.getsignal(signal.SIGTERM)
    with _private() if is_private() else _joined(os.environ["RAY_ADDRESS"]):
        # Ray has put in its own handler, which stops the cluster before any caller has cleaned up.
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_sigterm)
        yield


@contextmanager
def _joined(address: str) -> Iterator[None]:
    os.environ.update(_QUIET)
    import ray

    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
        raise PathcampError(f"RAY_ADDRESS: cannot join the cluster at {address}: {error}") from None
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def _private() -> Iterator[None]:
    # Any user of this machine can reach loopback, and whoever reaches Ray can run code. Ray keeps the first token
    # that it reads for the life of the process.
    os.environ.update(_QUIET | _PRIVATE)
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    import ray
    from ray._private import ray_constants

    ray_constants.ENABLE_RAY_CLUSTER = False  # in case the caller imported Ray first
    real_home, others = str(Path.home()), set(psutil.Process().children(recursive=True))
    # A short path: Ray's sockets lie under it, and a socket's path has at most 107 bytes.
    short = "/tmp" if len(tempfile.gettempdir()) > 20 else None
    with (
        tempfile.TemporaryDirectory(prefix="pathcamp-", dir=short, ignore_cleanup_errors=True) as folder,
        socket.socket() as shut,
    ):
        # Ray Train calls the dashboard, token in hand, even where there is none: send it to a port that we hold shut.
        shut.bind(("127.0.0.1", 0))
        nowhere = {"RAY_API_SERVER_ADDRESS": f"http://127.0.0.1:{shut.getsockname()[1]}"}
        # Without this file in its home, a Ray head asks three cloud metadata addresses where it runs.
        Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
        started: set[psutil.Process] = set()
        try:
            # Python finds `pip install --user` packages from the home, too.
            with _environment({"HOME": folder, "PYTHONUSERBASE": site.getuserbase()} | nowhere):
                ray.init(
                    "local",
                    include_dashboard=False,
                    logging_level=logging.ERROR,
                    log_to_driver=False,
                    runtime_env={"env_vars": {"HOME": real_home}},
                    _temp_dir=folder,
                )
            started = set(psutil.Process().children()) - others
            yield
        finally:
            roots = started or set(psutil.Process().children()) - others
            family = roots | {child for root in roots for child in _children(root)}
            ray.shutdown()
            for process in family:
                with suppress(psutil.Error):
                    process.kill()
            psutil.wait_procs(family, timeout=2)


def _children(process: psutil.Process) -> list[psutil.Process]:
    try:
        return process.children(recursive=True)
    except psutil.Error:
        return []


@contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
