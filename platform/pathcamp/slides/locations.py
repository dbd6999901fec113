"""Files on a local disk or on S3, each named by a path or by `s3://BUCKET/KEY`."""

import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from pathcamp.data.images import entries_of, files_under, is_clutter
from pathcamp.errors import InputError, PathcampError

_S3 = "s3://"
_S3_LOCATION = re.compile(r"s3://[\w.-]+(/[^?]*)?")
_S3_BLOCK_BYTES = 1 << 18


def shown(text: str) -> str:
    """Without the user, password and query that a URL in it may hold."""
    if _S3_LOCATION.fullmatch(text):
        return text
    return re.sub(r"(://[^\s?]*)\?\S*", r"\1", re.sub(r"://.*@", "://", text))


def on_s3(location: str) -> bool:
    """Raises for any other URL."""
    if "://" in location and not _S3_LOCATION.fullmatch(location):
        raise InputError(
            f"{shown(location)}: give a path or s3://BUCKET/KEY. Credentials belong in AWS_ACCESS_KEY_ID and "
            "AWS_SECRET_ACCESS_KEY, and another server in AWS_ENDPOINT_URL."
        )
    return location.startswith(_S3)


def absolute(location: str) -> str:
    """Links are kept: a link's name is the slide's name."""
    return location if "://" in location else os.path.abspath(location)  # noqa: PTH100


def split(location: str) -> tuple[str, str]:
    """The folder, and the name within it."""
    folder, name = os.path.split(location)
    return folder or ".", name


def is_folder(location: str) -> bool:
    with _reaching(location):
        return bool(_s3().isdir(location)) if on_s3(location) else Path(location).is_dir()


def files_in(folder: str, *, deep: bool) -> list[str]:
    """In a fixed order, without clutter. `deep` takes in the folders under it."""
    if not on_s3(folder):
        paths = files_under(Path(folder)) if deep else (path for path in entries_of(Path(folder)) if path.is_file())
        return [str(path) for path in paths]
    prefix = folder.removeprefix(_S3).rstrip("/") + "/"
    with _reaching(folder):
        keys = [key for key in _s3().find(prefix, maxdepth=None if deep else 1) if not key.endswith("/")]
    return sorted(_S3 + key for key in keys if not any(map(is_clutter, key.removeprefix(prefix).split("/"))))


def stamp(location: str) -> str:
    """Changes whenever the file does, and costs no reading."""
    with _reaching(location):
        if on_s3(location):
            found = _s3().info(location)
            if found["type"] == "file":
                return f"{found['size']} {found['ETag']}"
        elif Path(location).is_file() or not Path(location).exists():
            status = Path(location).stat()
            return f"{status.st_size} {status.st_mtime_ns}"
    raise InputError(f"{location}: not a file")


@contextmanager
def reading(location: str) -> Iterator[BinaryIO]:
    """On S3, only the parts that are read get fetched."""
    stamp(location)  # refuses a pipe, which would never open
    with (
        _reaching(location),
        _s3().open(location, block_size=_S3_BLOCK_BYTES) if on_s3(location) else Path(location).open("rb") as file,
    ):
        yield file


@contextmanager
def on_disk(files: Sequence[str]) -> Iterator[list[Path]]:
    """Files on S3 are copied to a temporary folder, laid out as they are around the first."""
    if not on_s3(files[0]):
        yield [Path(file) for file in files]
        return
    with tempfile.TemporaryDirectory(prefix="pathcamp-slide-") as folder:
        copies = [Path(folder, file.removeprefix(split(files[0])[0] + "/")) for file in files]
        for file, copy in zip(files, copies, strict=True):
            if not copy.resolve().is_relative_to(Path(folder).resolve()):
                raise InputError(f"{file}: this key leads out of the slide's folder")
            with _reaching(file):
                copy.parent.mkdir(parents=True, exist_ok=True)
                _s3().get_file(file, str(copy))
        yield copies


def _s3() -> Any:
    import s3fs

    limits = {"connect_timeout": 5, "read_timeout": 60, "retries": {"total_max_attempts": 2, "mode": "standard"}}
    # fsspec keeps one client for each set of arguments, so the server is made one of them.
    server = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    return s3fs.S3FileSystem(endpoint_url=server, use_listings_cache=False, config_kwargs=limits)


@contextmanager
def _reaching(location: str) -> Iterator[None]:
    try:
        yield
    except PathcampError:
        raise
    except FileNotFoundError:
        raise InputError(f"{location}: no such file") from None
    except Exception as error:  # s3fs lets through the errors of botocore and aiohttp, which are no OSError
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0] or type(error).__name__
        raise InputError(f"{location}: cannot be read: {shown(cause)}") from None
