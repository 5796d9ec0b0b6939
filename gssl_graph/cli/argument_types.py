"""Functions for the `type` argument of `add_argument`."""

from argparse import ArgumentTypeError
from pathlib import Path


def parse_fraction(text: str) -> float:
    if not 0 < float(text) < 1:
        raise ArgumentTypeError(f"expected a number between 0 and 1, such as 0.95; got {text!r}")
    return float(text)


def parse_non_negative_integer(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"expected an integer of at least 0; got {text!r}")
    return int(text)


def parse_path(text: str) -> Path:
    """Convert `text` to a path, with `~` expanded."""
    return Path(text).expanduser()


def parse_property_value(text: str) -> tuple[str, str]:
    name, _, value = text.partition("=")
    if not (name and value):
        raise ArgumentTypeError(f"expected PROP=VALUE, such as kind=Movie; got {text!r}")
    return name, value
