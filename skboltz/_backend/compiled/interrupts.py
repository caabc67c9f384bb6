"""Putting Ctrl-C off until a short piece of work is whole."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


@contextmanager
def ctrl_c_held() -> Iterator[None]:
    """Note SIGINT during the block, and call its handler afterwards."""
    handler = signal.getsignal(signal.SIGINT)
    # Only a handler in Python can raise, and it runs in the main thread alone.
    if not callable(handler) or threading.get_ident() != threading.main_thread().ident:
        yield
        return
    frames: list[FrameType | None] = []
    try:
        signal.signal(signal.SIGINT, lambda _, frame: frames.append(frame))
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if frames:
            handler(signal.SIGINT, frames.pop())
