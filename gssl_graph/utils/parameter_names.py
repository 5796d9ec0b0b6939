"""Formats parameter names in messages: as keywords in Python, and as flags in the CLI."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial

ParameterFormatter = Callable[[str, object], str | None]
"""Formats a keyword and its value, which is `...` if absent. None selects the Python syntax."""

_formatter: ContextVar[ParameterFormatter | None] = ContextVar("formatter", default=None)


@contextmanager
def use_parameter_formatter(speller: ParameterFormatter | None) -> Iterator[None]:
    """Within this block, errors and warnings format parameter names with the function `speller`."""
    token = _formatter.set(speller)
    try:
        yield
    finally:
        _formatter.reset(token)


def format_parameter(name: str, value: object = ...) -> str:
    """Format the keyword `name`, and `value` if given, in the syntax of the current interface."""
    if (formatter := _formatter.get()) and (formatted := formatter(name, value)):
        return formatted
    return name if value is ... else f"{name}={value!r}"


def bind_parameter_formatter[T](function: Callable[..., T]) -> Callable[..., T]:
    """Wrap `function` so that it uses the current formatter when another process calls it."""
    return partial(_call_with_formatter, _formatter.get(), function)


def _call_with_formatter[T](
    formatter: ParameterFormatter | None, function: Callable[..., T], *arguments: object
) -> T:
    with use_parameter_formatter(formatter):
        return function(*arguments)
