"""Refusing a request that is too large, as early as that can be known."""

import io
from collections.abc import Sequence

from PIL import Image
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pathcamp.files import MB
from pathcamp_serve.messages import JobRequest, Upload
from pathcamp_serve.settings import Limits

MAX_QUESTION_BYTES = 4096
_MAX_JSON_MB = 1
_LONG_QUESTION = f"A question is longer than the limit of {MAX_QUESTION_BYTES} bytes."


class ByteLimit:
    """Unlike Starlette's own, its refusal is JSON and states the limit."""

    def __init__(self, app: ASGIApp, limits: Limits) -> None:
        self._app, self._limits = app, limits

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        received = 0

        async def within_limit() -> Message:
            nonlocal received
            declared = Headers(scope=scope).get("content-length", "")
            self._check(scope, int(declared) if declared.isdecimal() else 0)
            message = await receive()
            received += len(message.get("body", b""))
            self._check(scope, received)
            return message

        await self._app(scope, within_limit if scope["type"] == "http" else receive, send)

    def _check(self, scope: Scope, size: int) -> None:
        if size > (most := self._limits.max_request_mb) * MB:
            raise HTTPException(413, f"The request is larger than the limit of {most:g} MB (PATHCAMP_MAX_REQUEST_MB).")
        if size > _MAX_JSON_MB * MB and not _has_files(scope):
            raise HTTPException(413, f"A request without files is larger than the limit of {_MAX_JSON_MB} MB.")


def _has_files(scope: Scope) -> bool:
    """Files wait on disk. Any other body is held in memory."""
    kind = Headers(scope=scope).get("content-type", "").lower()
    return scope["path"] == "/v1/predict" and kind.startswith("multipart/form-data")


def as_limit(error: HTTPException, limits: Limits) -> HTTPException:
    """Starlette's form parser stops at our limits, but calls the request malformed."""
    reasons = {
        "Too many files": _many_files(limits),
        "Too many fields": _many_questions(limits),
        "Part exceeded": _LONG_QUESTION,
    }
    found = (HTTPException(413, reason) for start, reason in reasons.items() if error.detail.startswith(start))
    return next(found, error)


def check_job(asked: JobRequest, limits: Limits) -> None:
    questions = asked.prompts + asked.tasks
    if not questions:
        raise HTTPException(422, "Ask at least one question, in prompts or tasks.")
    if len(asked.slides) > limits.max_files:
        raise HTTPException(413, _many_files(limits))
    if len(questions) > limits.max_questions:
        raise HTTPException(413, _many_questions(limits))
    if any(len(question.encode()) > MAX_QUESTION_BYTES for question in questions):
        raise HTTPException(413, _LONG_QUESTION)


def _many_files(limits: Limits) -> str:
    return f"The request has more than the limit of {limits.max_files} files (PATHCAMP_MAX_FILES)."


def _many_questions(limits: Limits) -> str:
    return f"The request has more than the limit of {limits.max_questions} questions (PATHCAMP_MAX_QUESTIONS)."


def check_image_bytes(size: int, limits: Limits) -> None:
    if size > (most := limits.max_image_mb) * MB:
        raise HTTPException(413, f"The images are larger than the limit of {most:g} MB (PATHCAMP_MAX_IMAGE_MB).")


def check_pixels(uploads: Sequence[Upload], limits: Limits) -> None:
    """From the files' headers: a few kilobytes can unpack to gigabytes."""
    if sum(map(_pixels, uploads)) > limits.max_megapixels * 1e6:
        most = limits.max_megapixels
        raise HTTPException(
            413, f"The images hold more than the limit of {most:g} megapixels (PATHCAMP_MAX_MEGAPIXELS)."
        )


def _pixels(upload: Upload) -> float:
    try:
        with Image.open(io.BytesIO(upload.content), formats=["PNG", "JPEG", "TIFF"]) as image:
            return image.width * image.height
    except Image.DecompressionBombError:
        return float("inf")
    except Exception:  # the engine will find the same fault, and say so in this image's own answers
        return 0
