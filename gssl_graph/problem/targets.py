"""The settings `targets`, `names` and `class_relation`, resolved against a graph."""

from collections import Counter
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gssl_graph.errors import InputError
from gssl_graph.graph import Graph
from gssl_graph.problem.classes import to_missing_token
from gssl_graph.problem.relations import Relations
from gssl_graph.utils.parameter_names import format_parameter
from gssl_graph.utils.text import get_local_name
from gssl_graph.utils.values import is_missing

_COLLECTION_TYPES = (list, tuple, set, frozenset, np.ndarray)


def check_not_mask(parameter: str, nodes: Collection[Any]) -> None:
    """Raise `InputError` if `nodes` is a boolean mask, which would select the nodes 0 and 1."""
    if len(nodes) > 2 and all(isinstance(node, bool | np.bool_) for node in nodes):
        raise InputError(
            f"{format_parameter(parameter)} is a mask of {len(nodes):,} booleans; give the nodes "
            "themselves."
        )


def read_targets(graph: Graph, targets: object) -> NDArray[np.bool_] | None:
    """The mask of the nodes in both `targets` and `graph.wanted`; None if both are None."""
    if targets is None and graph.wanted is None:
        return None
    is_target = np.ones(len(graph.nodes), bool)
    for nodes in (graph.wanted, None if isinstance(targets, Mapping) else targets):
        if isinstance(nodes, Collection):
            check_not_mask("targets", nodes)
            is_target &= np.bincount(graph.positions(list(nodes)), minlength=len(is_target)) > 0
    if isinstance(targets, Mapping):
        for name, values in targets.items():
            is_target &= _match_property(graph, name, values)
    if not is_target.any():
        raise InputError(
            f"no node is among the {format_parameter('targets')}; expected at least 1 of the "
            f"graph's {len(is_target):,} nodes."
        )
    return is_target


def _match_property(graph: Graph, name: str, values: object) -> NDArray[np.bool_]:
    """The mask of the nodes whose property `name` has any of `values`.

    Values are compared as text, because files and command lines provide them as text.
    """
    node_texts = list(map(_to_text_set, graph.text(name)))
    all_texts = set().union(*node_texts)
    selected_texts = set()
    for value in sorted(_to_text_set(values)):
        if value in all_texts:
            matches = {value}
        else:  # An IRI also matches its local name.
            matches = {text for text in all_texts if get_local_name(text) == value}
        if not matches:
            raise InputError.from_unknown_name(f"node whose {name!r} is", value, sorted(all_texts))
        if len(matches) > 1:
            raise InputError(
                f"the value {value!r} of {name!r} in {format_parameter('targets')} could be any "
                f"of {sorted(matches)}. Use the full IRI."
            )
        selected_texts |= matches
    return ~np.fromiter(map(selected_texts.isdisjoint, node_texts), bool, len(node_texts))


def _to_text_set(value: Any) -> set[str]:
    """The text of `value` or of its entries, with booleans in lower case."""
    entries = value if isinstance(value, _COLLECTION_TYPES) else [value]
    texts = (to_missing_token(entry) for entry in entries if not is_missing(entry))
    return {text.lower() if text.lower() in ("true", "false") else text for text in texts}


def get_node_name(graph: Graph, names: str | None, index: int) -> str | None:
    """The property `names` of the node at `index`, as text; None if it has no value."""
    value = None if names is None else graph.text(names)[index]
    value = next(iter(value), None) if isinstance(value, _COLLECTION_TYPES) else value
    return None if is_missing(value) else str(value)


@dataclass(frozen=True)
class ClassRelation:
    """A relation whose edges run from a node to its class."""

    name: Hashable
    edges: NDArray[np.bool_]
    """The mask of the relation's edges."""
    labels: dict[Hashable, Any]
    nodes: dict[Hashable, int]
    """The node index of each class."""

    @classmethod
    def from_graph(
        cls,
        graph: Graph,
        edge_type: str | None,
        name: Hashable,
        targets: NDArray[np.bool_] | None,
        names: str | None,
    ) -> Self:
        if edge_type is None:
            raise InputError(
                f"{format_parameter('class_relation')} needs {format_parameter('edge_type')}, the "
                f"edge property that contains the relation {name!r}; it is not set."
            )
        relations = Relations.from_graph(graph, edge_type)
        code = relations.get_index(name)
        edge_mask = relations.codes == code
        members, class_nodes = _orient_class_edges(graph, edge_mask, targets, name)
        class_names = _assign_class_names(graph, np.unique(class_nodes).tolist(), names, name)
        classes_by_node: dict[Hashable, set[Hashable]] = {}
        for member, class_node in zip(members.tolist(), class_nodes.tolist(), strict=True):
            classes_by_node.setdefault(graph.nodes[member], set()).add(class_names[class_node])
        multi_label = any(len(classes) > 1 for classes in classes_by_node.values())
        labels = {
            node: classes if multi_label else classes.pop()
            for node, classes in classes_by_node.items()
        }
        nodes_by_class = {class_name: node for node, class_name in class_names.items()}
        return cls(relations.names[code], edge_mask, labels, nodes_by_class)

    def resolve_class_names(self, graph: Graph, labels: Mapping[Any, Any]) -> dict[Any, Any]:
        """A copy of `labels` in which the id of a class node is replaced by its class."""
        names = {graph.nodes[node]: name for name, node in self.nodes.items()}
        names |= {name: name for name in self.nodes}

        def resolve_label(label: Any) -> Any:
            if isinstance(label, Mapping):
                return {resolve_label(name): probability for name, probability in label.items()}
            if isinstance(label, Hashable) and not isinstance(label, frozenset):
                return names.get(label, label)
            return (
                list(map(resolve_label, label)) if isinstance(label, _COLLECTION_TYPES) else label
            )

        return {node: resolve_label(label) for node, label in labels.items()}


def _assign_class_names(
    graph: Graph, indices: list[int], names: str | None, relation: Hashable
) -> dict[int, Hashable]:
    """Return a distinct class for the class node at each of `indices`."""
    default_names = graph.nodes if graph.class_names is None else graph.class_names
    property_names = {index: get_node_name(graph, names, index) for index in indices}
    name_counts = Counter(property_names.values())
    indices_by_class: dict[Hashable, int] = {}
    for index, property_name in property_names.items():
        class_name = default_names[index]
        if property_name is not None and name_counts[property_name] == 1:
            class_name = property_name
        elif property_name is not None and class_name is not None:
            class_name = f"{property_name} ({class_name})"
        if class_name is None or class_name in indices_by_class:
            raise InputError(
                f"the class node {graph.nodes[index]!r} of {relation!r} has no unique name"
                f"{'' if names is None else f' in {names!r}'}. Set {format_parameter('names')} "
                "to a property that has a distinct value on every class node."
            )
        indices_by_class[class_name] = index
    return {index: class_name for class_name, index in indices_by_class.items()}


def _orient_class_edges(
    graph: Graph, edge_mask: NDArray[np.bool_], targets: NDArray[np.bool_] | None, name: Hashable
) -> tuple[NDArray[np.integer], NDArray[np.integer]]:
    """The member node and the class node of each edge in `edge_mask`.

    The edges may point to the class, point from it, or be undirected.
    """
    node_count = len(graph.nodes)
    tails, heads = graph.sources[edge_mask], graph.targets[edge_mask]
    if targets is not None and (has_one_target := targets[tails] != targets[heads]).any():
        # Other node types may use the relation too, and their edges are not labels.
        tails, heads = tails[has_one_target], heads[has_one_target]
        is_reversed = targets[heads]
    elif graph.directed and graph.two_way is None and not _is_symmetric(tails, heads, node_count):
        other_endpoints = np.append(graph.sources[~edge_mask], graph.targets[~edge_mask])
        has_other_edges = np.bincount(other_endpoints, minlength=node_count) > 0
        are_heads_members = has_other_edges[heads].mean() > 0.5 > has_other_edges[tails].mean()
        is_reversed = np.full(len(tails), are_heads_members)
    else:
        # The class is the endpoint without other edges, or else the one with the higher degree.
        degrees = np.bincount(np.append(tails, heads), minlength=node_count)
        total_degrees = np.bincount(np.append(graph.sources, graph.targets), minlength=node_count)
        class_scores = np.where(total_degrees > degrees, degrees, degrees + len(tails) + 1)
        is_reversed = class_scores[tails] > class_scores[heads]
        nodes_in_both_roles = np.intersect1d(
            np.where(is_reversed, tails, heads), np.where(is_reversed, heads, tails)
        )
        if len(nodes_in_both_roles) or (class_scores[tails] == class_scores[heads]).any():
            raise InputError(
                f"the edges of {name!r} are undirected, and either end could be the class. Name "
                f"the nodes to label with {format_parameter('targets')}."
            )
    return np.where(is_reversed, heads, tails), np.where(is_reversed, tails, heads)


def _is_symmetric(tails: NDArray[np.integer], heads: NDArray[np.integer], node_count: int) -> bool:
    """Whether the reverse of every edge is also present."""
    keys = tails.astype(np.int64) * node_count + heads
    reversed_keys = heads.astype(np.int64) * node_count + tails
    return bool(np.isin(keys, reversed_keys).all())
