"""Continual learning for pathology images: one frozen backbone, one small task per question."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathcamp.answers import Answer
    from pathcamp.engine import Engine
    from pathcamp.errors import PathcampError
    from pathcamp.inputs import Patient
    from pathcamp.slides.sources import SlideSource
    from pathcamp.taskfile import load_task

__all__ = ["Answer", "Engine", "PathcampError", "Patient", "SlideSource", "load_task"]

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

# Imported on first use: the registry and the command line must start without torch.
_HOMES = {
    "Answer": "answers",
    "Engine": "engine",
    "PathcampError": "errors",
    "Patient": "inputs",
    "SlideSource": "slides.sources",
    "load_task": "taskfile",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'pathcamp' has no attribute {name!r}")
    return getattr(import_module(f"pathcamp.{_HOMES[name]}"), name)
