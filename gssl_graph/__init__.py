"""Semi-supervised node classification: label a graph's nodes from a few labeled ones."""

# Every import is lazy, so that the command can handle Ctrl-C before NumPy and SciPy load.

from collections.abc import Callable
from typing import TYPE_CHECKING
lazy from importlib.metadata import version

lazy from gssl_graph.active_learning import suggest
lazy from gssl_graph.api import classify, load
lazy from gssl_graph.audit import sample_audit_nodes
lazy from gssl_graph.cluster.graph import ClusterGraph
lazy from gssl_graph.cluster.partitions import Pieces
lazy from gssl_graph.errors import ConvergenceError, GsslError, InputError, InputWarning
lazy from gssl_graph.evaluation import evaluate
lazy from gssl_graph.fitted_run import Info
lazy from gssl_graph.graph import (
    OWN_EDGE,
    Adapter,
    ClassEdges,
    Column,
    Columns,
    Graph,
    LazyColumns,
    RawColumn,
    Request,
    Scalar,
    adapter_for,
    adapter_named,
    as_scalar,
    check_records,
    check_replacement,
    check_write,
    find_result_names,
    find_stripped_result_names,
    own_edges,
)
lazy from gssl_graph.graph.renumbering import INDEX_ORIGIN, are_distinct, keeps_links
lazy from gssl_graph.incremental import update
lazy from gssl_graph.inspection.attribution import Part
lazy from gssl_graph.inspection.explanation import Explanation, explain
lazy from gssl_graph.inspection.influence import Influence
lazy from gssl_graph.label_errors import suspects
lazy from gssl_graph.methods import PGP, Auto, Learned, Rendezvous, make_method, make_methods
lazy from gssl_graph.model_selection.accepted import Accepted, ClassAcceptance
lazy from gssl_graph.model_selection.metrics import RareClass
lazy from gssl_graph.model_selection.reports import Comparison, Evaluation
lazy from gssl_graph.plots.figure import plot
lazy from gssl_graph.plots.html_report import report
lazy from gssl_graph.points import KNN, knn_graph
lazy from gssl_graph.ranking import Ranking, rank
lazy from gssl_graph.ranking_evaluation import RankingEvaluation
lazy from gssl_graph.result import Result
lazy from gssl_graph.setting_specs import SettingSpec
lazy from gssl_graph.settings import DEFAULT_WEIGHT, Settings, list_setting_specs, request_for
lazy from gssl_graph.solver import set_threads, thread_count
lazy from gssl_graph.utils.parameter_names import format_parameter, use_parameter_formatter
lazy from gssl_graph.utils.parameter_names import format_parameter as setting
lazy from gssl_graph.utils.parameter_names import use_parameter_formatter as spelling_settings
lazy from gssl_graph.utils.progress import on_progress

if TYPE_CHECKING:
    read: Callable[..., Graph]
else:

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return version("gssl-graph")
        if name == "read":  # Provided by the adapter that accepts paths.
            return adapter_for("").read_graph
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "DEFAULT_WEIGHT",
    "INDEX_ORIGIN",
    "KNN",
    "OWN_EDGE",
    "PGP",
    "Accepted",
    "Adapter",
    "Auto",
    "ClassAcceptance",
    "ClassEdges",
    "ClusterGraph",
    "Column",
    "Columns",
    "Comparison",
    "ConvergenceError",
    "Evaluation",
    "Explanation",
    "Graph",
    "GsslError",
    "Influence",
    "Info",
    "InputError",
    "InputWarning",
    "LazyColumns",
    "Learned",
    "Part",
    "Pieces",
    "Ranking",
    "RankingEvaluation",
    "RareClass",
    "RawColumn",
    "Rendezvous",
    "Request",
    "Result",
    "Scalar",
    "SettingSpec",
    "Settings",
    "adapter_for",
    "adapter_named",
    "are_distinct",
    "as_scalar",
    "check_records",
    "check_replacement",
    "check_write",
    "classify",
    "evaluate",
    "explain",
    "find_result_names",
    "find_stripped_result_names",
    "format_parameter",
    "keeps_links",
    "knn_graph",
    "list_setting_specs",
    "load",
    "make_method",
    "make_methods",
    "on_progress",
    "own_edges",
    "plot",
    "rank",
    "read",
    "report",
    "request_for",
    "sample_audit_nodes",
    "set_threads",
    "setting",
    "spelling_settings",
    "suggest",
    "suspects",
    "thread_count",
    "update",
    "use_parameter_formatter",
]
