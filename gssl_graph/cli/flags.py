"""The flags of the declared settings: adding them, reading them, and naming them in messages."""

import shlex
from argparse import ArgumentTypeError, Namespace
from collections.abc import Callable, Iterable, Mapping
from dataclasses import MISSING
from functools import cache, partial
from typing import Any, get_args, get_origin

from gssl_graph.cli.argument_types import parse_non_negative_integer
from gssl_graph.setting_specs import NonNegativeInt, SettingSpec
from gssl_graph.settings import list_setting_specs

_PARSERS: Mapping[object, Callable[[str], object]] = {
    int: int,
    float: float,
    NonNegativeInt: parse_non_negative_integer,
}
# Keywords that are no declared settings, and whose flag does not follow from their name.
_OTHER_FLAGS = {"n": "-n", "sheets": "--sheet", "sample_audit_nodes": "sample-audit-nodes"}


def add_setting_flags(
    group: Any, specs: Iterable[SettingSpec], required_name: str | None = None
) -> None:
    """Add the flags of `specs` to the argparse `group`.

    The user must pass the setting `required_name`, or one that excludes it.
    """
    specs = list(specs)
    excluded_names = {spec.excludes for spec in specs}
    exclusive_groups: dict[str, Any] = {}
    for spec in specs:
        container = group
        if spec.switch or spec.excludes or spec.name in excluded_names:
            group_name = spec.excludes or spec.name
            if group_name not in exclusive_groups:
                exclusive_groups[group_name] = group.add_mutually_exclusive_group(
                    required=group_name == required_name
                )
            container = exclusive_groups[group_name]
        container.add_argument(spec.flag, help=_format_help(spec), **_get_argument_options(spec))
        if spec.switch:
            container.add_argument(spec.switch.flag, action="store_true", help=spec.switch.help)


def read_setting_flags(args: Namespace, specs: Iterable[SettingSpec]) -> dict[str, Any]:
    """The value of each setting in `specs` whose flag was passed, by the setting's name."""
    values = {}
    for spec in specs:
        if spec.switch and _get_flag_value(args, spec.switch.flag):
            values[spec.name] = spec.switch.value
        elif spec.flag and (value := _get_flag_value(args, spec.flag)) is not None:
            if spec.value_types[0] is bool:
                value = not spec.default
            elif get_origin(spec.value_types[0]) is Mapping:
                value = dict(value)
            values[spec.name] = value
    return values


def format_flag(name: str, value: object = ...) -> str:
    """Format a Python keyword as a flag: `top_k=3` becomes `--top-k 3`."""
    spec = _index_specs().get(name)
    if spec and spec.switch and value is spec.switch.value:
        return spec.switch.flag
    flag = (spec and spec.flag) or _OTHER_FLAGS.get(name) or f"--{name.replace('_', '-')}"
    is_inverted = spec is not None and spec.default is True
    if value is ... or value is True or is_inverted:
        return flag
    if value is None or value is False:
        return f"--no-{flag.removeprefix('--')}"
    if isinstance(value, dict):
        return " ".join(format_flag(name, f"{key}={item}") for key, item in value.items())
    if isinstance(value, list):
        if name == "sheets":
            return " ".join(format_flag(name, item) for item in value)
        if name == "links":
            return f"{flag} {shlex.join(value)}"
        value = ",".join(value)
    text = str(value).replace("\t", "tab") if name == "separator" else str(value)
    delimiter = "=" if text.startswith("-") else " "  # argparse would parse "-x" as another flag.
    return f"{flag}{delimiter}{shlex.quote(text)}"


@cache
def _index_specs() -> dict[str, SettingSpec]:
    return {spec.name: spec for spec in list_setting_specs()}


def _get_flag_value(args: Namespace, flag: str) -> Any:
    return getattr(args, flag.removeprefix("--").replace("-", "_"))


def _get_argument_options(spec: SettingSpec) -> dict[str, Any]:
    """The keywords for `add_argument`. The value of a flag that is not passed is None."""
    value_type = spec.value_types[0]
    if value_type is bool:
        return {"action": "store_true", "default": None}
    options: dict[str, Any] = {"metavar": spec.metavar, "choices": spec.choices}
    if get_origin(value_type) is list:
        (item_type,) = get_args(value_type)
        return options | {"action": "extend", "nargs": "+", "type": _PARSERS.get(item_type)}
    if get_origin(value_type) is Mapping:
        return options | {"action": "append", "type": partial(_parse_mapping_entry, spec)}
    action = "append" if spec.is_repeatable else "store"
    return options | {"action": action, "type": _PARSERS.get(value_type)}


def _format_help(spec: SettingSpec) -> str:
    has_default = spec.default not in (None, MISSING) and not isinstance(spec.default, bool)
    # The default of `labels` applies only in Python; the command requires --label.
    if has_default and "(default: " not in spec.help and spec.name != "labels":
        return f"{spec.help} (default: {spec.default})".replace("%", "%%")
    return spec.help.replace("%", "%%")


def _parse_mapping_entry(spec: SettingSpec, text: str) -> tuple[str, object]:
    """Parse `KEY=VALUE`. The key can contain "=", and can be empty unless its type is `str`."""
    key_type, value_type = get_args(spec.value_types[0])
    key, _, value = text.rpartition("=")
    error = ArgumentTypeError(f"expected {spec.metavar or 'KEY=VALUE'}; got {text!r}")
    if key_type is str and not key:
        raise error
    try:
        return key, _PARSERS.get(value_type, str)(value)
    except ValueError:
        raise error from None
