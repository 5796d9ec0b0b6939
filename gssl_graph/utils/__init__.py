"""Utilities that the core and its adapters share."""

from gssl_graph.utils.atomic_write import (
    check_output_directory,
    check_output_path,
    replace_directory,
    replace_file,
)
from gssl_graph.utils.extras import import_optional
from gssl_graph.utils.memory import get_total_memory
from gssl_graph.utils.parameter_names import bind_parameter_formatter, format_parameter
from gssl_graph.utils.progress import report_progress
from gssl_graph.utils.spreadsheet import FORMULA_PATTERN, SIGNED_NUMBER_PATTERN
from gssl_graph.utils.text import format_name, get_local_name
from gssl_graph.utils.values import is_dataframe, is_missing

__all__ = [
    "FORMULA_PATTERN",
    "SIGNED_NUMBER_PATTERN",
    "bind_parameter_formatter",
    "check_output_directory",
    "check_output_path",
    "format_name",
    "format_parameter",
    "get_local_name",
    "get_total_memory",
    "import_optional",
    "is_dataframe",
    "is_missing",
    "replace_directory",
    "replace_file",
    "report_progress",
]
