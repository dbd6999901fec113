"""Which code made a version."""

import hashlib
import platform
from importlib import metadata
from pathlib import Path

import pathcamp

_LIBRARIES = ("torch", "transformers", "peft", "numpy", "pillow", "scikit-learn", "safetensors")


def code_version() -> str:
    """The release, and a hash of the source as it is installed, which also tells edited checkouts apart."""
    root, total = Path(pathcamp.__file__).parent, hashlib.sha256()
    for path in sorted(root.rglob("*.py")):
        total.update(path.relative_to(root).as_posix().encode() + path.read_bytes())
    return f"{metadata.version('pathcamp')}+{total.hexdigest()[:12]}"


def library_versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: metadata.version(name) for name in _LIBRARIES}
