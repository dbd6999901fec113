"""The ways in which the registry says no."""

from pathcamp.errors import InputError, PathcampError


class Refused(PathcampError):
    """The gate or the lifecycle does not allow a change. Nothing was written."""


class NotFound(InputError):
    """There is no such task or version."""


class Altered(PathcampError):
    """A row or a stored file is not what the log says was written."""
