"""The opt-in record of who was told what. It names an image by its hash alone."""

import hashlib
import json
import os
import threading
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from pathcamp_serve.messages import Reply, Unavailable, Upload

# Not `input` or `detail`, which hold the file's name.
_FIELDS = {"status", "task", "version", "match", "label", "probabilities", "prediction_set"}


class AnswerLog:
    """JSON Lines. The file is opened for each request, so it can be rotated at any time."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._turn = threading.Lock()
        self._append("")

    def record(self, caller: str | None, uploads: Sequence[Upload], replies: Sequence[Reply]) -> None:
        """Raises `Unavailable` rather than let an answer go out unrecorded."""
        time, lines = datetime.now(UTC).isoformat(timespec="milliseconds"), []
        for upload, reply in zip(uploads, replies, strict=True):
            shared = {"time": time, "caller": caller, "input_sha256": hashlib.sha256(upload.content).hexdigest()}
            lines += [json.dumps(shared | answer.model_dump(include=_FIELDS)) + "\n" for answer in reply.answers]
        self._append("".join(lines))

    def _append(self, text: str) -> None:
        try:
            with self._turn, open(self._path, "a", encoding="utf-8", opener=_private) as file:
                file.write(text)
        except OSError as error:
            raise Unavailable(f"Cannot write to {self._path} (PATHCAMP_ANSWER_LOG): {error.strerror}") from None


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
