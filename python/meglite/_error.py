"""The one exception, and the statuses that it carries."""

import enum


class Status(enum.IntEnum):
    """Why a call failed. The values are those of `meg_status`."""

    INVALID_ARGUMENT = 1
    UNSUPPORTED = 2
    WORKSPACE = 3
    INDEX = 4
    OUT_OF_MEMORY = 5
    UNAVAILABLE = 6
    DEVICE = 7


class Error(Exception):
    """Any failure. The text names the operator, the argument and its value."""

    def __init__(self, message: str, status: Status = Status.INVALID_ARGUMENT) -> None:
        super().__init__(message)
        self.status = status
