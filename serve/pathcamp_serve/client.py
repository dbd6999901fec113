"""Asking a running endpoint from Python. It needs neither Ray nor torch."""

import io
import os
import time
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, Self, TypeVar

import httpx
from pydantic import BaseModel, ValidationError

from pathcamp.answers import Answer
from pathcamp.data.images import open_image, read_file
from pathcamp.errors import InputError, PathcampError
from pathcamp.files import MB
from pathcamp.inputs import Patient, Subject, Subjects, named
from pathcamp.settings import Settings
from pathcamp.slides.sources import SlideSource
from pathcamp_serve.messages import Failure, LiveTask, Prediction, TaskList

Parsed = TypeVar("Parsed", bound=BaseModel)

_FILES_A_REQUEST = 16
_BYTES_A_REQUEST = 16 * MB
_RETRY_SECONDS = (0.5, 1, 2, 4, 8)
_NAMELESS = "image"
"""Sent in place of a file's name, which may identify a patient."""


class _TooLarge(InputError):
    pass


class Client:
    """Takes what `Engine` takes, and gives the same answers. The token is `PATHCAMP_TOKEN` unless one is given."""

    def __init__(self, url: str = "http://127.0.0.1:8000", token: str | None = None, timeout: float = 330) -> None:
        try:
            address = httpx.URL(url)
        except httpx.InvalidURL:
            address = httpx.URL()
        if address.scheme not in ("http", "https") or not address.host or address.userinfo:
            raise InputError("The endpoint's URL must be like http://127.0.0.1:8000, with no user or password")
        if token is None and (secret := Settings.from_env().token):
            token = secret.get_secret_value()
        self._http = httpx.Client(
            base_url=address,
            headers={b"authorization": f"Bearer {token.strip()}".encode()} if token else None,
            timeout=httpx.Timeout(timeout, connect=5),
            # Images meant for this machine must not leave it by way of HTTP_PROXY.
            trust_env=address.host not in ("localhost", "127.0.0.1", "::1"),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def tasks(self) -> list[LiveTask]:
        return self._request(TaskList, "GET", "/v1/tasks").tasks

    def predict(self, images: Subjects, prompts: Sequence[str] = (), tasks: Sequence[str] = ()) -> list[Answer]:
        """An answer for each image and question: by image, then prompts, then tasks."""
        return list(self.stream(images, prompts, tasks))

    def stream(self, images: Subjects, prompts: Sequence[str] = (), tasks: Sequence[str] = ()) -> Iterator[Answer]:
        """As `predict`, one request at a time. Each request sees the tasks that are live when it arrives."""
        form = {"prompt": _texts(prompts), "task": _texts(tasks)}
        questions = len(form["prompt"]) + len(form["task"])
        if not questions:
            raise InputError("ask at least one question, as a prompt or as a task's name")
        inputs = named(images)
        while group := [(name, _content(image)) for name, image in islice(inputs, _FILES_A_REQUEST)]:
            answers = self._ask([content for _, content in group if isinstance(content, bytes)], form, questions)
            for name, content in group:
                own = islice(answers, questions) if isinstance(content, bytes) else [content] * questions
                yield from (_renamed(answer, name) for answer in own)

    def _ask(self, files: list[bytes], form: dict[str, list[str]], questions: int) -> Iterator[Answer]:
        """Halves a request until it is within the server's limits."""
        if len(files) == 1 or sum(map(len, files)) <= _BYTES_A_REQUEST:
            try:
                parts = [("file", (_NAMELESS, content)) for content in files]
                yield from self._request(Prediction, "POST", "/v1/predict", files=parts, data=form).answers
                return
            except _TooLarge as error:
                if len(files) == 1:
                    yield from [_error(error)] * questions
                    return
        for half in (files[: len(files) // 2], files[len(files) // 2 :]):
            yield from self._ask(half, form, questions)

    def _request(self, expected: type[Parsed], method: str, path: str, **content: Any) -> Parsed:
        where = f"The endpoint at {self._http.base_url}"
        try:
            response = self._http.request(method, path, **content)
            for seconds in _RETRY_SECONDS:
                if response.status_code != 503:
                    break
                time.sleep(seconds)
                response = self._http.request(method, path, **content)
        except httpx.HTTPError as error:
            raise PathcampError(f"{where} cannot be reached ({error}). Is `pathcamp serve` running?") from None
        try:
            if response.is_success:
                return expected.model_validate_json(response.content, extra="ignore")
            detail = Failure.model_validate_json(response.content).detail
        except ValidationError:
            detail = "not an answer of pathcamp's"
        if response.status_code == 413:
            raise _TooLarge(detail)
        raise PathcampError(f"{where} replied {response.status_code}: {detail}")


def _texts(given: Sequence[str]) -> list[str]:
    return [text.encode(errors="replace").decode() for text in ([given] if isinstance(given, str) else given)]


def _content(image: Subject) -> bytes | Answer:
    """The bytes to send, or the error that is all of the image's answers."""
    try:
        if isinstance(image, Patient | SlideSource):
            raise InputError("the client sends only tiles and feature files")
        if isinstance(image, bytes):
            return image
        if isinstance(image, str | os.PathLike):
            return read_file(Path(image))
        file = io.BytesIO()
        open_image(image, _NAMELESS).save(file, "PNG", compress_level=1)
        return file.getvalue()
    except InputError as error:
        return _error(error)


def _error(error: InputError) -> Answer:
    return Answer(input=_NAMELESS, status="error", detail=str(error))


def _renamed(answer: Answer, name: str) -> Answer:
    detail = answer.detail
    if detail and detail.startswith(f"{_NAMELESS}: "):
        detail = name + detail.removeprefix(_NAMELESS)
    return answer.model_copy(update={"input": name, "detail": detail})
