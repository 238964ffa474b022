"""Named regions for tdtools, in Python: `with region("parse"): ...`, or `@region("parse")`.

A region belongs to its thread, so it must not last across an `await` or a `yield`.
"""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_marks: int = -1
with suppress(KeyError, OSError):
    _marks = os.open(os.environ["TDTOOLS_MARKS"], os.O_WRONLY | os.O_APPEND)
    _opened: os.stat_result = os.fstat(_marks)


def _mark(action: str) -> None:
    if _marks >= 0:
        line = f"{time.monotonic_ns()} {threading.get_native_id()} {action}\n"
        with suppress(OSError):
            # A daemon closes all descriptors, and one of its own files may then have this number.
            if os.path.samestat(os.fstat(_marks), _opened):
                os.write(_marks, line.encode(errors="replace"))


@contextmanager
def region(name: str) -> Iterator[None]:
    _mark("+" + name)
    try:
        yield
    finally:
        _mark("-")
