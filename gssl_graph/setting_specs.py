"""Declaration of a setting on a dataclass field.

The validation, the command-line flag and the Cypher job key of a setting all follow from its
declaration. This field of `Settings`, of a method or of `KNN` is a complete setting, with the flag
`--max-hops`, the job key `maxHops`, and an error for any value that is not an integer or None::

    max_hops: int | None = declare_setting(None, "the maximum length of a path")
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import Field, dataclass, field, fields
from functools import cache
from numbers import Integral, Real
from types import NoneType
from typing import Any, Literal, NamedTuple, NewType, TypeAliasType, Union, get_args, get_origin

from gssl_graph.errors import InputError
from gssl_graph.utils.parameter_names import format_parameter
from gssl_graph.utils.values import is_integer

type Validator = Callable[[str, Any], None]
"""Takes a setting's name and value, and raises `InputError` if the value is invalid."""

NonNegativeInt = NewType("NonNegativeInt", int)
"""A `value_type` for integers of at least 0."""

_METADATA_KEY = "setting"


class Switch(NamedTuple):
    """An additional flag, which takes no argument and sets its setting to `value`."""

    flag: str
    value: object
    help: str


@dataclass(frozen=True)
class SettingSpec:
    """The declaration of a setting, from which an interface derives its flag or its key."""

    owner: type
    """The class that has the field: `Settings`, `KNN` or a method."""
    name: str
    """The keyword in Python."""
    default: Any
    """The field's default; `dataclasses.MISSING` if it has none."""
    help: str
    """A one-line description, for `--help`."""
    value_types: tuple[Any, ...]
    """The types that a flag or a job key can supply. A flag supplies the first."""
    flag: str | None
    """The command-line flag; None if it has none."""
    job_key: str | None
    """The key in a Cypher job's configuration; None if it has none."""
    validator: Validator | None
    """Takes the name and a value, and raises `InputError` if the value is invalid."""
    choices: tuple[str, ...] | None
    """The values that the flag accepts; None if it accepts any."""
    metavar: str | None
    """The name of the flag's argument in `--help`."""
    switch: Switch | None
    """An additional flag that sets a fixed value."""
    is_repeatable: bool
    """Whether the flag can be repeated to build a list."""
    excludes: str | None
    """The name of a setting that cannot be combined with this one."""

    def has_container_type(self, container: type) -> bool:
        """Whether one of `value_types` is a `container`, such as `list` or `Mapping`."""
        return any(get_origin(value_type) is container for value_type in self.value_types)


def declare_setting(
    default: Any,
    help: str = "",
    *,
    validator: Validator | None = None,
    value_type: object = None,
    flag: str | bool = True,
    job_key: str | bool = True,
    choices: Collection[str] | None = None,
    metavar: str | None = None,
    switch: Switch | None = None,
    is_repeatable: bool = False,
    excludes: str | None = None,
) -> Any:
    """Create the dataclass field of a setting. `SettingSpec` describes the other parameters.

    Parameters
    ----------
    validator
        Defaults to a type check, if the annotation has only bool, int, float, str, None and
        `Literal`. It is not called with None if the annotation allows None.
    value_type
        The type that a flag or a job key supplies, if it is narrower than the annotation.
    flag, job_key
        The spelling; True to derive it from the field's name; False for none. The flag of a
        boolean inverts its default: `--keep-leaks`, `--no-learn-relations`.
    """
    options = {
        "help": help,
        "validator": validator,
        "value_type": value_type,
        "flag": flag,
        "job_key": job_key,
        "choices": choices,
        "metavar": metavar,
        "switch": switch,
        "is_repeatable": is_repeatable,
        "excludes": excludes,
    }
    return field(default=default, metadata={_METADATA_KEY: options})


def require_value(is_valid: Callable[[Any], bool], expected: str) -> Validator:
    """Create a validator from a predicate and a description of the values that satisfy it."""

    def check_value(name: str, value: object) -> None:
        if not is_valid(value):
            raise InputError(f"{format_parameter(name)} is {value!r}; expected {expected}.")

    return check_value


def require_type(expected_type: Any, expected: str) -> Validator:
    """Create a validator that accepts the instances of `expected_type`."""
    return require_value(lambda value: isinstance(value, expected_type), expected)


def require_number(is_in_range: Callable[[Any], bool], expected: str) -> Validator:
    """Create a validator that accepts the real numbers that satisfy `is_in_range`."""
    return require_value(lambda value: isinstance(value, Real) and is_in_range(value), expected)


def require_choice(choices: Collection[str]) -> Validator:
    """Create a validator that accepts `choices`, and suggests the nearest for any other value."""

    def check_choice(name: str, value: object) -> None:
        if not isinstance(value, str) or value not in choices:
            raise InputError.from_unknown_name(name, value, choices)

    return check_choice


def validate_settings(instance: Any) -> None:
    """Raise `InputError` if a declared field of the dataclass `instance` is invalid."""
    owner: type = type(instance)
    specs = {spec.name: spec for spec in get_setting_specs(owner)}
    for name, spec in specs.items():
        if spec.validator:
            spec.validator(name, getattr(instance, name))
    for name, spec in specs.items():
        if spec.excludes and _is_set(instance, spec) and _is_set(instance, specs[spec.excludes]):
            raise InputError(
                f"{format_parameter(spec.excludes)} and {format_parameter(name)} are mutually "
                "exclusive; expected one of them, got both."
            )


@cache
def get_setting_specs(owner: type, prefix: str = "") -> tuple[SettingSpec, ...]:
    """The declared settings of the dataclass `owner`. Derived spellings start with `prefix`."""
    return tuple(
        _build_spec(owner, declared_field, prefix)
        for declared_field in fields(owner)
        if _METADATA_KEY in declared_field.metadata
    )


def _is_set(instance: object, spec: SettingSpec) -> bool:
    value = getattr(instance, spec.name)
    # The type check comes first, since `==` on an array or a Series is elementwise.
    return not (isinstance(value, type(spec.default)) and value == spec.default)


def _build_spec(owner: type, declared_field: Field[Any], prefix: str) -> SettingSpec:
    options = dict(declared_field.metadata[_METADATA_KEY])
    annotated_types = tuple(_iter_union_members(declared_field.type))
    value_type = options.pop("value_type")
    value_types = (
        (value_type,)
        if value_type
        else tuple(member for member in annotated_types if member is not NoneType)
    )
    words = f"{prefix}{declared_field.name}".split("_")
    if options["flag"] is True:
        negation = "no-" if declared_field.default is True else ""
        options["flag"] = f"--{negation}{'-'.join(words)}"
    if options["job_key"] is True:
        options["job_key"] = words[0] + "".join(map(str.capitalize, words[1:]))
    choices = options["choices"]
    if choices is None and get_origin(value_types[0]) is Literal:
        choices = get_args(value_types[0])
    validator = options["validator"] or _infer_validator(annotated_types, choices)
    if validator and NoneType in annotated_types:
        validator = _allow_none(validator)
    options |= {
        "flag": options["flag"] or None,
        "job_key": options["job_key"] or None,
        "choices": None if choices is None else tuple(choices),
        "validator": validator,
    }
    return SettingSpec(
        owner, declared_field.name, declared_field.default, value_types=value_types, **options
    )


def _iter_union_members(annotation: Any) -> Iterator[Any]:
    if isinstance(annotation, TypeAliasType):
        yield from _iter_union_members(annotation.__value__)
    elif get_origin(annotation) is Union:
        for member in get_args(annotation):
            yield from _iter_union_members(member)
    else:
        yield annotation


def _infer_validator(
    annotated_types: tuple[Any, ...], choices: Collection[str] | None
) -> Validator | None:
    """The type check for a scalar annotation; None for any other."""
    scalar_type, *other_types = (member for member in annotated_types if member is not NoneType)
    if other_types:
        return None
    if choices is not None:
        return require_value(
            lambda value: isinstance(value, str) and value in choices,
            f"one of {', '.join(map(repr, choices))}",
        )
    return _SCALAR_VALIDATORS.get(scalar_type)


def _allow_none(validator: Validator) -> Validator:
    def check_optional_value(name: str, value: object) -> None:
        if value is not None:
            validator(name, value)

    return check_optional_value


_SCALAR_VALIDATORS: Mapping[object, Validator] = {
    bool: require_type(bool, "true or false"),
    int: require_value(
        lambda value: isinstance(value, Integral) and not isinstance(value, bool), "an integer"
    ),
    float: require_type(Real, "a number"),
    str: require_type(str, "a string"),
}

check_non_negative_integer = require_value(
    lambda value: is_integer(value, 0), "an integer of at least 0"
)
