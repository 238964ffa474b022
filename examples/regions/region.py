"""Named regions for tdtools, in Python: `with region("parse"): ...`, or `@region("parse")`."""

import fcntl
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_marks: int = -1
with suppress(KeyError, OSError):
    _opened: int = os.open(os.environ["TDTOOLS_MARKS"], os.O_WRONLY | os.O_APPEND)
    # A daemon closes all descriptors, and its own files then get the low numbers.
    _marks = fcntl.fcntl(_opened, fcntl.F_DUPFD_CLOEXEC, 1000)
    os.close(_opened)


def _mark(action: str) -> None:
    if _marks >= 0:
        line = f"{time.monotonic_ns()} {threading.get_native_id()} {action}\n"
        with suppress(OSError):
            os.write(_marks, line.encode(errors="replace"))


@contextmanager
def region(name: str) -> Iterator[None]:
    _mark("+" + name)
    try:
        yield
    finally:
        _mark("-")
