"""`patch` as a decorator: the patch is on only while the function runs."""

import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling
from torch.overrides import TorchFunctionMode

from interp_ext import _stock
from interp_ext._patch.holds import holding
from interp_ext._patch.routing import Options, choose

Function = Callable[..., Any]

# The options of the decorated functions that Dynamo is in the middle of tracing, innermost last.
being_traced: list[Options] = []

# Ops that call functions, and the positions of those. A mode is off inside any op that it sees.
_BODIES = {"tag_activation_checkpoint": (0,), "cond": (1, 2), "while_loop": (0, 1)}


def decorate(function: Any, options: Options) -> Any:
    if isinstance(function, (staticmethod, classmethod)):
        return type(function)(decorate(function.__func__, options))
    if not callable(function) or isinstance(function, (type, torch.nn.Module)):
        raise TypeError(
            f"patch decorates functions and methods, but got {type(function).__name__}. "
            "For a model, decorate its forward, or call it inside `with patch():`."
        )
    if inspect.isasyncgenfunction(function):
        wrapper = _wrap_async_generator(function, options)
    elif inspect.iscoroutinefunction(function):
        wrapper = _wrap_coroutine(function, options)
    elif inspect.isgeneratorfunction(function):
        wrapper = _wrap_generator(function, options)
    else:
        wrapper = _wrap_function(function, options)
    # Dynamo limits recompiles by code object, so wrappers must not share one.
    wrapper.__code__ = wrapper.__code__.replace()
    return functools.update_wrapper(wrapper, function)


def _wrap_function(function: Function, options: Options) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return _call(options, function, *args, **kwargs)

    return wrapper


def _wrap_coroutine(function: Function, options: Options) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        # Also while it waits: it may be waiting for a thread that runs the model.
        with holding(options):
            return await function(*args, **kwargs)

    return wrapper


def _wrap_generator(function: Function, options: Options) -> Function:
    """The patch is off between items, since the caller may never ask for the last."""

    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        generator = function(*args, **kwargs)
        resume, reply = generator.send, None
        while True:
            try:
                item = _call(options, resume, reply)
            except StopIteration as stop:
                return stop.value
            try:
                resume, reply = generator.send, (yield item)
            except BaseException as error:  # GeneratorExit too, so that cleaning up is patched.
                resume, reply = generator.throw, error

    return wrapper


def _wrap_async_generator(function: Function, options: Options) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        generator = function(*args, **kwargs)
        resume, reply = generator.asend, None
        while True:
            try:
                with holding(options):
                    item = await resume(reply)
            except StopAsyncIteration:
                return
            try:
                resume, reply = generator.asend, (yield item)
            except BaseException as error:
                resume, reply = generator.athrow, error

    return wrapper


def _call(options: Options, function: Function, /, *args: Any, **kwargs: Any) -> Any:
    if not is_dynamo_compiling():
        with holding(options):
            return function(*args, **kwargs)
    # Dynamo can't trace a swap of code. It can trace a mode, which then costs nothing at run time.
    being_traced.append(options)
    try:
        return _call_redirected(function, *args, **kwargs)
    finally:
        being_traced.pop()


def _call_redirected(function: Function, /, *args: Any, **kwargs: Any) -> Any:
    with _Redirecting():
        return function(*args, **kwargs)


class _Redirecting(TorchFunctionMode):
    def __torch_function__(
        self, function: Function, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function is _stock.shared:
            # Always the innermost options: a call left to torch reaches the outer modes next.
            function = choose(being_traced[-1], args[0] if args else kwargs["input"])
        elif bodies := _BODIES.get(getattr(function, "__name__", "")):
            args = [
                functools.partial(_call_redirected, value) if i in bodies else value
                for i, value in enumerate(args)
            ]
        return function(*args, **kwargs)
