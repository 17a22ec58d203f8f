"""Keeps track of the patches in force, so that they may nest and overlap in any thread."""

import contextlib
import os
import threading
from collections.abc import Iterator

from interp_ext._patch import swap
from interp_ext._patch.routing import Options

_lock = threading.RLock()
# Oldest first, each under a token of its own. A hold on None keeps torch unpatched.
_holds: dict[object, Options | None] = {}
_in_force: Options | None = None


def in_force() -> Options | None:
    """The options of the newest patch, or None if torch is unpatched."""
    return _in_force


def acquire(options: Options | None) -> object:
    token = object()
    with _lock:
        _switch_to(options)
        _holds[token] = options
    return token


def release(token: object) -> None:
    """Does nothing if the token has been released before."""
    with _lock:
        _holds.pop(token, None)
        _switch_to(_newest())


def release_all() -> None:
    with _lock:
        _holds.clear()
        _switch_to(None)


@contextlib.contextmanager
def holding(options: Options | None) -> Iterator[None]:
    token = acquire(options)
    try:
        yield
    finally:
        release(token)


def _newest() -> Options | None:
    return next(reversed(_holds.values()), None)


def _switch_to(options: Options | None, *, afresh: bool = False) -> None:
    global _in_force
    if options == _in_force and not afresh:
        return
    if options is None:
        swap.uninstall()
    else:
        swap.install(options)
    _in_force = options


def _recover_from_fork() -> None:
    """A thread that the child lacks may have held the lock, and been halfway through a swap."""
    global _lock
    inherited, _lock = _lock, threading.RLock()
    if not inherited.acquire(blocking=False):
        _switch_to(_newest(), afresh=True)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_recover_from_fork)
