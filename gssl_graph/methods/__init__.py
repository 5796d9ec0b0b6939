"""The methods, which compute class probabilities from a graph and its training labels."""

from collections.abc import Iterable, Sequence
from dataclasses import fields
from typing import Any

from gssl_graph.errors import InputError
from gssl_graph.methods.auto import Auto, Learned, Model
from gssl_graph.methods.pgp import PGP
from gssl_graph.methods.rendezvous import Rendezvous
from gssl_graph.utils.parameter_names import format_parameter

Method = Auto | PGP | Rendezvous
METHODS: dict[str, type[Method]] = {method.name: method for method in (Auto, PGP, Rendezvous)}
DEFAULT_METHOD = Auto.name

__all__ = [
    "DEFAULT_METHOD",
    "METHODS",
    "PGP",
    "Auto",
    "Learned",
    "Method",
    "Model",
    "Rendezvous",
    "make_method",
    "make_methods",
]


def make_method(name: str | None = None, **settings: Any) -> Method:
    """Create the method `name` with `settings`.

    If `name` is None, it is the default method, or else the first that has all of `settings`.
    """
    if name is None:
        candidates = [method for method in METHODS if set(settings) <= _get_setting_names(method)]
        name = DEFAULT_METHOD if DEFAULT_METHOD in candidates or not candidates else candidates[0]
    if not isinstance(name, str) or name.lower() not in METHODS:
        raise InputError.from_unknown_name("method", name, METHODS)
    name = name.lower()
    _check_setting_names(settings, [name])
    return METHODS[name](**settings)


def make_methods(names: Sequence[str] | None, **settings: Any) -> list[Method]:
    """Create the methods `names` for a comparison, each with its subset of `settings`.

    `seed` is always accepted, since it also determines the folds.
    """
    method_settings = {name: value for name, value in settings.items() if name != "seed"}
    names = [make_method(**method_settings).name] if names is None else names
    unique_names = list(dict.fromkeys(make_method(name).name for name in names))
    _check_setting_names(method_settings, unique_names)
    return [
        make_method(
            name, **{key: settings[key] for key in settings.keys() & _get_setting_names(name)}
        )
        for name in unique_names
    ]


def _get_setting_names(method_name: str) -> set[str]:
    return {field.name for field in fields(METHODS[method_name])}


def _check_setting_names(setting_names: Iterable[str], method_names: Sequence[str]) -> None:
    """Raise `InputError` unless each of `setting_names` belongs to one of `method_names`."""
    if unknown_names := set(setting_names).difference(*map(_get_setting_names, method_names)):
        raise InputError(
            f"{format_parameter(min(unknown_names))} is not a setting of "
            f"{' or '.join(method_names)}. Omit it, or choose a method that has it."
        )
