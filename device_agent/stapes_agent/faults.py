"""Whose fault a failed measurement is."""

from stapes_core.errors import FailureKind, JobError


class BoardError(JobError):
    """The board's, its probe's or its meter's. Another board may do the job.

    Where the user can put it right, the message says how.
    """

    def __init__(self, message: str) -> None:
        super().__init__(FailureKind.BOARD_FAULT, message)


class CrashError(JobError):
    """The image crashed or hung, as it would on any board."""

    def __init__(self, message: str) -> None:
        super().__init__(FailureKind.MODEL_FAULT, message)


class FirmwareError(CrashError):
    """The emulator caught the image misusing a peripheral."""

    def __init__(self, message: str) -> None:
        super().__init__(f"the firmware {message}")
