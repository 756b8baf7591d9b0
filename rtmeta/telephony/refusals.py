"""Why the server did not hear a call, or cannot say what it heard."""

from typing import Literal

from rtmeta.core.errors import Error

ErrorCode = Literal["busy", "draining", "duplicate", "redis_unreachable", "bad_input", "other"]


class UnavailableError(Error):
    """The request itself was sound."""

    code: ErrorCode


class BusyError(UnavailableError):
    """The server is at a limit."""

    code = "busy"


class DrainingError(UnavailableError):
    code = "draining"

    def __init__(self) -> None:
        super().__init__("the server is shutting down")


class DuplicateError(UnavailableError):
    code = "duplicate"

    def __init__(self, *, is_finished: bool) -> None:
        state = "already has its result: use a new id" if is_finished else "is in progress"
        super().__init__(f"a call with this id {state}")


class RedisAwayError(UnavailableError):
    code = "redis_unreachable"

    def __init__(self) -> None:
        super().__init__("Redis does not answer, so another replica may have this call")


def error_code(error: Error) -> ErrorCode:
    if isinstance(error, UnavailableError):
        return error.code
    return "other" if type(error) is Error else "bad_input"
