"""Taking a request's files into memory, once they are known to be within the limits."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from fastapi import UploadFile

from pathcamp.inputs import kind_of
from pathcamp_serve.limits import check_image_bytes, check_pixels
from pathcamp_serve.messages import Unavailable, Upload
from pathcamp_serve.settings import Limits

_TELLING_BYTES = 8


class Intake:
    """Requests with feature files are large and slow, so only a few may take memory and the replicas' room."""

    def __init__(self, limits: Limits) -> None:
        self._limits, self._with_features = limits, 0

    @asynccontextmanager
    async def uploads(self, files: Sequence[UploadFile], joined: bool) -> AsyncIterator[tuple[Upload, ...]]:
        images = [file for file in files if await _is_image(file)]
        check_image_bytes(sum(file.size or 0 for file in images), self._limits)
        has_features, most = joined or len(images) < len(files), self._limits.max_feature_requests
        if has_features and self._with_features >= most:
            raise Unavailable(
                f"{most} requests with feature files are being answered (PATHCAMP_MAX_FEATURE_REQUESTS). "
                "Send the request again."
            )
        self._with_features += has_features
        try:
            uploads = tuple([Upload(file.filename or "", await file.read()) for file in files])
            await asyncio.to_thread(check_pixels, uploads, self._limits)
            yield uploads
        finally:
            self._with_features -= has_features


async def _is_image(file: UploadFile) -> bool:
    start = await file.read(_TELLING_BYTES)
    await file.seek(0)
    return kind_of(start) == "tiles"
