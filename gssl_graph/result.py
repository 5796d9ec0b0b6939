"""`Result`: a fitted run, with the methods that accept, save and write its predictions."""

from dataclasses import replace
from os import PathLike

import numpy as np
lazy import pandas

from gssl_graph.errors import InputError
from gssl_graph.fitted_run import FittedRun
from gssl_graph.graph import Columns, write_columns
from gssl_graph.result_columns import build_result_columns, prepare_write
from gssl_graph.utils.extras import import_optional
from gssl_graph.utils.parameter_names import format_parameter
lazy from gssl_graph.model_selection.accepted import Accepted
lazy from gssl_graph.model_selection.selective_prediction import accept_predictions
lazy from gssl_graph.persistence.saved_runs import save_run


class Result(FittedRun):
    """A read-only mapping from each node to its class probabilities; `{}` if it is unreached.

    Attributes
    ----------
    nodes, classes
        The rows and the columns of `probabilities`. They include the nodes outside `targets`.
    targets
        The mask of the rows that the mapping contains and `write` sets; None for all rows.
    probabilities
        An array with NaN in the rows of unreached nodes.
    graph
        The run's copy of the graph. The graph source is not referenced.
    info
        The method, the settings, the error bound and the timings.
    problem, model
        The validated input, and auto's fitted model. Their details may change.
    """

    def accept(self, precision: float = 0.95, per_class: bool = False) -> Accepted:
        """The predictions that need no review, as a mapping from node to class.

        At least the fraction `precision` of them is correct, with 90% confidence. That is exact if
        the run has an audit, and otherwise rests on held-out labels. If the labels cannot establish
        it, the mapping is empty and reports why. A class that is clearly less precise is left out.
        In a multi-label run, it accepts single (node, class) pairs.

        Parameters
        ----------
        per_class
            Give each class a threshold of its own, so that `precision` holds for each.
        """
        return accept_predictions(self, precision, per_class)

    def save(self, path: str | PathLike[str]) -> None:
        """Save the run atomically to the `.gssl` file `path`, which `gssl.load` reads."""
        save_run(self, path)

    def columns(
        self,
        prefix: str = "gssl",
        top_k: int | None = None,
        precision: float | None = None,
        *,
        per_class: bool = False,
    ) -> Columns:
        """The properties that `write` would set, for callers that store them themselves."""
        rows, class_indices, accepted_pairs = self.targets, self.winners, None
        empty_reason = f"no node in {format_parameter('targets')} is connected to a labeled node."
        if precision is not None:
            accepted = self.accept(precision, per_class)
            accepted_pairs = np.zeros(self.probabilities.shape, bool)
            accepted_pairs[accepted.indices] = True
            rows = accepted_pairs.any(axis=1)
            if self.multi_label:  # A node's most probable class may be one that is left out.
                class_indices = np.where(accepted_pairs, self.probabilities, -1).argmax(axis=1)
            empty_reason = (
                f"{format_parameter('precision', precision)} accepts no prediction, since "
                f"{accepted.reason} Lower {format_parameter('precision')}, or omit it."
            )
        elif per_class:
            raise InputError(
                f"{format_parameter('per_class')} requires {format_parameter('precision')}, which "
                "is not set."
            )
        columns = build_result_columns(
            self.problem, self.probabilities, class_indices, rows, prefix, top_k, accepted_pairs
        )
        return prepare_write(self.problem, columns, empty_reason)

    def write(
        self,
        target: object,
        prefix: str = "gssl",
        top_k: int | None = None,
        *,
        precision: float | None = None,
        per_class: bool = False,
        in_place: bool = False,
        overwrite: bool = False,
    ) -> None:
        """Set `<prefix>_label`, `_confidence`, `_p_<class>`, `_known` and `_provenance`.

        An earlier result for the same target is replaced, unreached nodes are left without these
        properties, and nothing else is changed. If the write would set no value, or would replace
        another target's result or a user's value, it raises `InputError` and changes nothing.

        Parameters
        ----------
        target
            The graph that was classified, one with the same nodes, or a pandas table of nodes. Or
            a path: `.csv`, `.tsv`, `.parquet` or `.jsonl` for a table, or the extension of the file
            that the graph was read from, for that file with the new properties.
        prefix
            The prefix of the property names. Results with different prefixes can coexist.
        top_k
            Write only each node's `top_k` most probable classes; 0 writes no class probabilities.
        precision, per_class
            Write only the predictions that `accept` gives with these arguments.
        in_place
            Allow the path to be the graph's own file or a node table that the run read. The file
            keeps all but an earlier result for the same target.
        overwrite
            Replace whatever is stored under these names or at this path; it implies `in_place`. A
            property that the run read is never replaced.
        """
        columns = self.columns(prefix, top_k, precision, per_class=per_class)
        write_columns(target, replace(columns, in_place=in_place, overwrite=overwrite))

    def to_pandas(self) -> pandas.DataFrame:
        """A table indexed by node, with the columns that `write` sets except the provenance."""
        pandas = import_optional("pandas", "pandas", "to_pandas")
        columns = build_result_columns(
            self.problem, self.probabilities, self.winners, None, "gssl", None
        )
        values = columns.values | {
            "gssl_label": np.fromiter((*self.classes, None), object)[self.winners],
            "gssl_known": pandas.array(columns.values["gssl_known"], "boolean"),
        }
        table = pandas.DataFrame(values, pandas.Index(self.nodes, name="id", tupleize_cols=False))
        return table if self.targets is None else table[self.targets]


def check_result(value: Result) -> Result:
    if not isinstance(value, Result):
        raise InputError(
            f"result must be the Result that classify returned; got a {type(value).__name__}."
        )
    return value
