"""Immutable versions of tasks, their weights, the gate and the audit log."""

from pathcamp_registry.errors import Altered, NotFound, Refused
from pathcamp_registry.history import LogFilter
from pathcamp_registry.registry import Registry

__all__ = ["Altered", "LogFilter", "NotFound", "Refused", "Registry"]
