"""Names parts of a Python program for Rankfold. Untraced, these calls do nothing.

with rankfold.region("solve"):
    ...

@rankfold.region("step")
def step(): ...
"""

import contextlib
import ctypes

__all__ = ["begin", "end", "mark", "region"]

# PyDLL keeps the interpreter's lock, so an annotation does not make threads take turns.
_annotate = getattr(ctypes.PyDLL(None), "rankfold_annotate", None)
if _annotate:
    _annotate.argtypes = [ctypes.c_int, ctypes.c_char_p, ctypes.c_size_t]
    _annotate.restype = None


def _event(event: int, name: str) -> None:
    if _annotate:
        # Whatever runs untraced must also run traced.
        text = str(name).encode(errors="replace")
        _annotate(event, text, len(text))


def begin(name: str) -> None:
    """Begins a region on this thread."""
    _event(0, name)


def end(name: str) -> None:
    """Ends this thread's innermost region of that name."""
    _event(1, name)


def mark(name: str) -> None:
    """Marks a moment on the timeline."""
    _event(2, name)


class region(contextlib.ContextDecorator):
    """A region that lasts for a `with` block, or for each call of a decorated function."""

    def __init__(self, name: str) -> None:
        if callable(name):
            raise TypeError('give the region a name: @rankfold.region("name")')
        self.name = name

    def __enter__(self) -> None:
        _event(0, self.name)

    def __exit__(self, *exception: object) -> None:
        _event(1, self.name)
