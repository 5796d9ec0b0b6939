"""The keys of a job's configuration, and the Python argument that each one sets.

The keys of `Settings`, of the methods and of `KNN` come from the declarations of their fields. Keys
follow the naming of Graph Data Science (GDS).
"""

from collections.abc import Iterable, Mapping

from gssl_graph import KNN, Settings, list_setting_specs

_SPECS = {spec.job_key: spec for spec in list_setting_specs() if spec.job_key}


def _map_keys_to_arguments(owners: Iterable[type]) -> dict[str, str]:
    return {key: spec.name for key, spec in _SPECS.items() if spec.owner in owners}


SETTINGS_ARGUMENTS = _map_keys_to_arguments([Settings])
KNN_ARGUMENTS = _map_keys_to_arguments([KNN])
METHOD_ARGUMENTS = _map_keys_to_arguments(
    {spec.owner for spec in _SPECS.values()} - {Settings, KNN}
)
GRAPH_ARGUMENTS = {
    "nodeLabels": "nodes",
    "relationshipTypes": "relationships",
    "keyProperty": "key",
    "classLabels": "class_labels",
    "targetNodeLabels": "targets",
    "labelThreshold": "label_threshold",
}
EVALUATE_ARGUMENTS = {"validationFolds": "folds", "randomSeed": "seed"}
SUGGEST_ARGUMENTS = {"count": "n"}
SAMPLE_ARGUMENTS = {"count": "n", "randomSeed": "seed"}
ACCEPT_ARGUMENTS = {"precision": "precision", "perClass": "per_class"}
WRITE_ARGUMENTS = {"prefix": "prefix", "topK": "top_k"} | ACCEPT_ARGUMENTS

_ARGUMENTS = (
    GRAPH_ARGUMENTS
    | SETTINGS_ARGUMENTS
    | METHOD_ARGUMENTS
    | KNN_ARGUMENTS
    | EVALUATE_ARGUMENTS
    | SUGGEST_ARGUMENTS
    | WRITE_ARGUMENTS
    | {"overwrite": "overwrite"}
)
ALL_KEYS = sorted([*_ARGUMENTS, "fromJob", "influences", "jobId", "method", "nodeId", "watch"])
MAP_KEYS = [key for key, spec in _SPECS.items() if spec.has_container_type(Mapping)]
PROPERTY_LIST_KEYS = [key for key, spec in _SPECS.items() if list[str] in spec.value_types]

KEYS_BY_ARGUMENT = {argument: key for key, argument in _ARGUMENTS.items()} | {
    "knn": "knnProperties",
    "label": "targetProperty",
    "sample_audit_nodes": "gssl.sampleAuditNodes",
}
"""The key for each Python keyword or flag name."""

DIRECTIONS_BY_ORIENTATION = {"UNDIRECTED": "both", "NATURAL": "out", "REVERSE": "in"}

_GDS_KEYS_BY_ADVICE = {
    "Give prefix, which starts the names of the written properties, as in <prefix>_label.": (
        "writeProperty",
        "mutateProperty",
        "predictedProbabilityProperty",
    ),
    "Give targetProperty, the property with the known classes.": ("seedProperty",),
    "Give featureProperties, or knnProperties to link similar nodes.": ("nodeProperties",),
    "Give knnMetric.": ("similarityMetric",),
    "Give tolerance; a run iterates until it meets that.": ("maxIterations",),
    "Give nodeLabels and relationshipTypes; no projection is needed.": (
        "graphName",
        "nodeProjection",
        "relationshipProjection",
    ),
    "Nothing here corresponds to that GDS key; omit it.": (
        "concurrency",
        "readConcurrency",
        "writeConcurrency",
        "logProgress",
        "sudo",
        "consecutiveIds",
        "minCommunitySize",
        "nodeWeightProperty",
        "modelName",
        "includePredictedProbabilities",
    ),
}
ADVICE_BY_GDS_KEY = {key: advice for advice, keys in _GDS_KEYS_BY_ADVICE.items() for key in keys}
"""The alternative to each GDS key that a job does not accept."""


def format_job_key(name: str, value: object) -> str | None:
    """Format a Python keyword as a job key: `top_k=3` becomes `topK: 3`."""
    if (key := KEYS_BY_ARGUMENT.get(name)) is None or value is ...:
        return key
    if name == "direction":
        value = next(
            orientation
            for orientation, direction in DIRECTIONS_BY_ORIENTATION.items()
            if direction == value
        )
    # A node property cannot be null, so false represents None.
    if value is None or isinstance(value, bool):
        return f"{key}: {'true' if value else 'false'}"
    if isinstance(value, dict):
        entries = ", ".join(f"`{entry_key}`: {item!r}" for entry_key, item in value.items())
        return f"{key}: {{{entries}}}"
    return f"{key}: {value!r}"
