"""Model summaries and evaluation metrics, encoded as properties of a job node."""

from math import nan
from typing import Any

from gssl_graph import Accepted, Evaluation, Learned, RankingEvaluation
from gssl_neo4j.classes import encode_class, encode_class_list


def encode_learned(learned: Learned | None) -> dict[str, Any]:
    if learned is None:
        return {}
    return {
        "relationshipTypeWeights": learned.relation_weights,
        "signalWeights": learned.signal_weights,
        "sources": learned.sources,
        "properties": learned.properties,
        "treeCount": learned.trees,
        "untestedShare": float(learned.untested),
        "summary": str(learned),
    }


def encode_accepted(accepted: Accepted) -> dict[str, Any]:
    """In the lists of `perClass`, NaN and the empty string encode null."""
    classes = accepted.per_class.values()
    return {
        "count": len(accepted),
        "pairCount": len(accepted.pairs),
        "threshold": accepted.threshold,
        "reason": accepted.reason,
        "labelsNeeded": accepted.labels_needed,
        "auditLabelsNeeded": accepted.audit_labels_needed,
        "basis": accepted.basis,
        "basisDescription": accepted.basis_description,
        "perClass": {
            "class": encode_class_list(list(accepted.per_class)),
            "count": [entry.count for entry in classes],
            "threshold": [_encode_optional_float(entry.threshold) for entry in classes],
            "precision": [_encode_optional_float(entry.precision) for entry in classes],
            "support": [entry.support for entry in classes],
            "reason": [entry.reason or "" for entry in classes],
        },
    }


def encode_ranking_evaluation(evaluation: RankingEvaluation) -> dict[str, Any]:
    return {
        "knownCount": evaluation.count,
        "validationFolds": evaluation.folds,
        "auroc": evaluation.auroc,
        "averagePrecision": evaluation.average_precision,
        "baseline": evaluation.baseline,
        "top": evaluation.top,
        "recallAtTop": evaluation.recall_at_top,
        "interval": list(evaluation.interval),
    }


def encode_evaluation(evaluation: Evaluation) -> dict[str, Any]:
    """Encode each table as one list per column, since a stored list cannot hold maps or nulls."""
    metrics = evaluation.to_dict()
    acceptance_rows = [row for row in metrics["acceptance"] if row["precision"] is not None]
    return {
        "accuracy": metrics["accuracy"],
        "macroF1": metrics["macro_f1"],
        "microF1": metrics["micro_f1"],
        "exactMatch": metrics["exact_match"],
        "basis": evaluation.basis,
        "basisDescription": evaluation.basis_description,
        "logLoss": metrics["log_loss"],
        "calibrationError": metrics["calibration_error"],
        "interval": metrics["interval"],
        "baseline": metrics["baseline"],
        "weighted": evaluation.weighted,
        "cannotEstimate": evaluation.cannot_estimate,
        "rareClass": {}
        if (rare_class := evaluation.rare_class) is None
        else {
            "class": encode_class(rare_class.name),
            "share": rare_class.share,
            "averagePrecision": rare_class.average_precision,
            "auroc": rare_class.auroc,
            "top": rare_class.top,
            "precisionAtTop": rare_class.precision_at_top,
        },
        "knownCount": evaluation.count,
        "unreachedCount": evaluation.unreached,
        "validationFolds": evaluation.folds,
        "perClass": {"class": encode_class_list(list(evaluation.classes))}
        | _transpose_rows(metrics["per_class"], "precision", "recall", "f1", "support"),
        "confusionMatrix": evaluation.confusion.ravel().tolist(),
        "acceptance": _transpose_rows(acceptance_rows, "threshold", "coverage", "precision"),
    }


def _encode_optional_float(value: float | None) -> float:
    return nan if value is None else float(value)


def _transpose_rows(rows: list[dict[str, Any]], *column_names: str) -> dict[str, list[Any]]:
    return {name: [row[name] for row in rows] for name in column_names}
