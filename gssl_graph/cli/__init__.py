"""The `gssl` command, and the API with which other packages add commands to it.

A package adds a command by naming a function `register(subparsers)` in the entry-point group
`gssl_graph.commands`. It adds a parser and calls `set_defaults(run=function)` on it;
`function(args)` returns the exit code, or None for success. Or it calls `add_commands` with a
`Host`, to offer `classify`, `evaluate` and the other commands for its own graph source.
"""

lazy from gssl_graph.cli.app import main
lazy from gssl_graph.cli.argument_types import parse_path as user_path
lazy from gssl_graph.cli.commands import add_commands
lazy from gssl_graph.cli.host import Command, Host, Printout
lazy from gssl_graph.cli.options import (
    add_classify_options,
    add_evaluate_options,
    add_targets_option,
)
lazy from gssl_graph.cli.options import read_classify_options as classify_options
lazy from gssl_graph.cli.options import read_evaluate_options as evaluate_options
lazy from gssl_graph.cli.progress import erase_progress
lazy from gssl_graph.cli.saved_runs import add_report_command, check_flags_for_saved_run
lazy from gssl_graph.cli.saved_runs import open_saved_run as saved_run
lazy from gssl_graph.cli.summary import print_evaluation, print_summary
lazy from gssl_graph.cli.summary import summarize_result as summarise
lazy from gssl_graph.cli.update_command import add_update_command
lazy from gssl_graph.cli.value_matching import add_relabel_option, with_stored_relations
lazy from gssl_graph.cli.value_matching import apply_relabeling as relabelled
lazy from gssl_graph.cli.value_matching import find_node_by_text as node_typed_as

__all__ = [
    "Command",
    "Host",
    "Printout",
    "add_classify_options",
    "add_commands",
    "add_evaluate_options",
    "add_relabel_option",
    "add_report_command",
    "add_targets_option",
    "add_update_command",
    "check_flags_for_saved_run",
    "classify_options",
    "erase_progress",
    "evaluate_options",
    "main",
    "node_typed_as",
    "print_evaluation",
    "print_summary",
    "relabelled",
    "saved_run",
    "summarise",
    "user_path",
    "with_stored_relations",
]
