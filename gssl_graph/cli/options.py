"""The groups of flags that the commands share, and their conversion to Python keywords."""

from argparse import ArgumentParser, Namespace
from collections.abc import Collection, Sequence
from typing import Any

from gssl_graph.cli.argument_types import parse_non_negative_integer, parse_property_value
from gssl_graph.cli.flags import add_setting_flags, read_setting_flags
from gssl_graph.errors import InputError
from gssl_graph.graph import check_prefix
from gssl_graph.methods import DEFAULT_METHOD, METHODS, Auto, Method, make_method, make_methods
from gssl_graph.points import KNN
from gssl_graph.setting_specs import SettingSpec
from gssl_graph.settings import Settings, list_setting_specs

RANK = "rank"


def add_classify_options(parser: ArgumentParser, *, label_required: bool = True) -> None:
    """Add the flags that `classify_options` reads, `--json`, `--prefix` and `--top-k`."""
    add_run_options(parser, label_required)
    add_write_options(parser).add_argument(
        "--top-k",
        type=parse_non_negative_integer,
        metavar="K",
        help="keep each node's K most probable classes; 0 keeps only label and confidence",
    )


def add_write_options(parser: ArgumentParser) -> Any:
    """Add `--json` and `--prefix`, and return the argument group of `--prefix`."""
    parser.add_argument("--json", action="store_true", help="print the summary as JSON")
    group = parser.add_argument_group("written properties")
    group.add_argument("--prefix", default="gssl", help="the prefix of their names (default: gssl)")
    return group


def add_targets_option(parser: ArgumentParser) -> None:
    """Add `--targets PROP=VALUE`, for a `Host` that has no flag of its own for the targets."""
    parser.add_argument(
        "--targets",
        action="append",
        type=parse_property_value,
        metavar="PROP=VALUE",
        help="predict only matching nodes; repeat it to allow more values or test more properties",
    )
    parser.set_defaults(has_target_properties=True)


def add_evaluate_options(
    parser: ArgumentParser, *, label_required: bool = True, methods: Sequence[str] = (*METHODS,)
) -> None:
    """Add the flags that `evaluate_options` and `print_evaluation` read."""
    add_run_options(parser, label_required, methods=methods, compares_methods=True)
    group = parser.add_argument_group("evaluation")
    group.add_argument(
        "--folds", type=int, help="the number of cross-validation folds (default: 5)"
    )
    group.add_argument("--json", action="store_true", help="print every metric, as JSON")


def add_run_options(
    parser: ArgumentParser,
    label_required: bool = True,
    *,
    methods: Sequence[str] = (*METHODS,),
    compares_methods: bool = False,
    omitted_flags: Collection[str] = (),
) -> None:
    """Add `--method`, and the flags of `Settings`, of `methods` and of `KNN`."""
    parser.set_defaults(setting_specs=[], method=None)
    specs = [spec for spec in list_setting_specs() if spec.flag not in omitted_flags]
    group = parser.add_argument_group("classification")
    run_specs = [spec for spec in specs if spec.owner is Settings]
    _add_settings(parser, group, run_specs, "labels" if label_required else None)

    group = parser.add_argument_group("method")
    if methods:
        help_prefix = "name several to compare them; " if compares_methods else ""
        group.add_argument(
            "--method",
            type=str.lower,
            choices=methods,
            action="extend" if compares_methods else "store",
            nargs="+" if compares_methods else None,
            help=f"{help_prefix}default: {DEFAULT_METHOD}",
        )
    # `rank` uses auto, so every command has auto's flags.
    method_classes = {Auto, *(METHODS[name] for name in methods if name != RANK)}
    _add_settings(parser, group, [spec for spec in specs if spec.owner in method_classes])

    group = parser.add_argument_group("edges from vectors")
    _add_settings(parser, group, [spec for spec in specs if spec.owner is KNN])


def read_classify_options(args: Namespace) -> dict[str, Any]:
    """The keywords for `classify`, including `labels`. Flags that were not passed are omitted."""
    check_prefix(args.prefix)
    return read_run_options(args)


def read_evaluate_options(args: Namespace) -> dict[str, Any]:
    """The keywords for `evaluate`, including `labels`. Each method gets its own settings."""
    return read_run_options(args, compares_methods=True) | read_fold_options(args)


def read_fold_options(args: Namespace) -> dict[str, Any]:
    """The keywords of `evaluate` that determine the folds."""
    options = {"folds": args.folds, "seed": args.seed}
    return {name: value for name, value in options.items() if value is not None}


def read_run_options(args: Namespace, *, compares_methods: bool = False) -> dict[str, Any]:
    """The keywords for `Settings`."""
    specs: list[SettingSpec] = args.setting_specs
    options = read_setting_flags(args, (spec for spec in specs if spec.owner is Settings))
    method_options = read_setting_flags(
        args, (spec for spec in specs if spec.owner not in (Settings, KNN))
    )
    options["method"] = _create_method(args, method_options, compares_methods)
    knn_specs = [spec for spec in specs if spec.owner is KNN]
    if knn_options := read_setting_flags(args, knn_specs):
        if "vectors" not in knn_options:
            flags = ", ".join(str(spec.flag) for spec in knn_specs if spec.name in knn_options)
            raise InputError(
                f"the knn flags need --knn, which names the vectors; got only {flags}."
            )
        options["knn"] = KNN(**knn_options)
    if "has_target_properties" in args:
        for name, value in args.targets or ():
            options.setdefault("targets", {}).setdefault(name, []).append(value)
    return {"labels": None} | options


def is_ranking(args: Namespace) -> bool:
    """Whether the method is `rank`, for which the labels are positives only."""
    methods = args.method if isinstance(args.method, list) else [args.method]
    if set(methods) > {RANK}:
        raise InputError(
            "--method rank predicts no classes, so it cannot be compared with other methods; "
            f"got --method {' '.join(methods)}. Evaluate it separately."
        )
    return RANK in methods


def _add_settings(
    parser: ArgumentParser, group: Any, specs: list[SettingSpec], required_name: str | None = None
) -> None:
    """Add the flags of `specs` to `group`, and record them for `read_run_options`."""
    specs = [spec for spec in specs if spec.flag]
    add_setting_flags(group, specs, required_name)
    parser.get_default("setting_specs").extend(specs)


def _create_method(
    args: Namespace, method_options: dict[str, Any], compares_methods: bool
) -> Method | list[Method]:
    if is_ranking(args):
        return make_method(Auto.name, **method_options)
    if not compares_methods:
        return make_method(args.method, **method_options)
    methods = make_methods(args.method, **method_options)
    return methods if len(methods) > 1 else methods[0]
