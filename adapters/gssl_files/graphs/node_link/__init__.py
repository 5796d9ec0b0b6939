"""Node-link JSON, as NetworkX and d3 write it, and Neo4j's exports."""

import re
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import Any, BinaryIO

from gssl_files.graphs.node_link import syntax
from gssl_files.graphs.node_link.ids import get_node_ids, resolve_endpoints
from gssl_files.graphs.node_link.neo4j import Neo4jExport
from gssl_files.graphs.node_link.syntax import Record, create_loaders, to_id_array
from gssl_files.graphs.records import get_result_values
from gssl_files.numbers import is_number
from gssl_files.options import Options
from gssl_files.parsed_graph import ParsedGraph
from gssl_files.table_spec import TableSpec
from gssl_graph import Columns, InputError

_FORMAT_HINT = (
    'Node-link JSON is expected, as from d3 or networkx.node_link_data: {"nodes": [{"id": "a"}, '
    '...], "links": [{"source": "a", "target": "b"}, ...]}.'
)


def read_graph(path: Path, options: Options | None = None) -> ParsedGraph:
    text = syntax.decode_checked_json(path.read_bytes())
    documents = list(syntax.parse_documents(text))
    if export := _detect_neo4j_export(documents):
        return export.build_graph()
    document = documents[0]
    nodes, links = _get_nodes_and_links(document)
    endpoint_keys = _find_endpoint_keys(links, options or Options())
    # NetworkX and d3 are undirected by default. Keys such as "from" and "to" imply a direction.
    directed = document.get("directed", endpoint_keys != ["source", "target"])
    if directed not in (True, False, None):
        raise InputError(f'"directed" must be true or false, without quotes; got {directed!r:.80}.')

    exact_nodes = nodes
    endpoints = _list_endpoints(links, endpoint_keys)
    # The fast parser converts the id 1.50 to 1.5, and keeps only the last value of a duplicate key.
    list_keys = re.findall(r'"(nodes|links|edges)"\s*:\s*\[', text)
    id_types = set(
        map(type, chain(endpoints, (node.get(key) for node in nodes for key in ("id", "name"))))
    )
    if not id_types <= {str, int, type(None)} or len(set(list_keys)) < len(list_keys):
        exact_nodes, exact_links = _get_nodes_and_links(
            next(syntax.parse_documents(text, exact=True))
        )
        endpoints = _list_endpoints(exact_links, endpoint_keys)
    ids = get_node_ids(exact_nodes)
    # The NetworkX versions that wrote "graph" as a list also wrote endpoints as node indices.
    indices = resolve_endpoints(
        exact_nodes, ids, endpoints, isinstance(document.get("graph"), list)
    )

    edge_columns = create_loaders(links, *endpoint_keys)
    # d3 stores the weight as `value`. Its files lack the "multigraph" key that NetworkX writes.
    has_d3_value = "value" in edge_columns and "multigraph" not in document
    has_weight = any(name.strip().casefold() == "weight" for name in edge_columns)
    if has_d3_value and not has_weight and any(is_number(str(link.get("value"))) for link in links):
        edge_columns["weight"] = edge_columns["value"]
    sources, targets = indices.reshape(-1, 2).T.copy()
    columns = create_loaders(nodes, "id")
    return ParsedGraph(to_id_array(ids), sources, targets, bool(directed), columns, edge_columns)


def write_annotated_copy(path: Path, columns: Columns, output: BinaryIO) -> None:
    text = syntax.decode_checked_json(path.read_bytes())
    documents = list(syntax.parse_documents(text, exact=True))
    if export := _detect_neo4j_export(documents):
        ids = list(export.node_records)
        records_by_node = [
            [node.setdefault("properties", {}) for node in export.node_records[node_id]]
            for node_id in ids
        ]
    else:
        nodes, _ = _get_nodes_and_links(documents[0])
        ids = get_node_ids(nodes)
        records_by_node = [[node] for node in nodes]
    values = get_result_values(columns, ids)
    for row, records in enumerate(records_by_node):
        for record in records:
            for stale_name in list(filter(columns.owns, record)):
                del record[stale_name]
            record |= {
                name: column[row] for name, column in values.items() if column[row] is not None
            }
    syntax.write_documents(documents, text, output)


def _detect_neo4j_export(documents: list[Any]) -> Neo4jExport | None:
    first = documents[0]
    is_node_link = isinstance(first, dict) and "nodes" in first and {"links", "edges"} & {*first}
    if not is_node_link and (export := Neo4jExport(documents)).node_records:
        return export
    if len(documents) > 1:
        raise InputError(
            f"the file is not valid JSON: extra data follows the first value. {_FORMAT_HINT}"
        )
    return None


def _get_nodes_and_links(document: Any) -> tuple[list[Record], list[Record]]:
    if not isinstance(document, dict) or not isinstance(nodes := document.get("nodes"), list):
        raise InputError(f'the file has no list of "nodes" at its top level. {_FORMAT_HINT}')
    lists = [document[key] for key in ("links", "edges") if isinstance(document.get(key), list)]
    if not lists:
        raise InputError(
            f'the file has no list of "links" or "edges" at its top level. {_FORMAT_HINT}'
        )
    if len(lists) == 2 and all(lists) and lists[0] != lists[1]:
        raise InputError('the file has both "links" and "edges", and they differ. Keep one.')
    links = lists[0] or lists[-1]
    if set(map(type, chain(nodes, links))) - {dict}:
        raise InputError(f"every node and link must be a JSON object. {_FORMAT_HINT}")
    if nodes and "id" not in nodes[0]:
        if isinstance(data := nodes[0].get("data"), dict) and "id" in data:
            raise InputError(f"the nodes are in Cytoscape's format. {_FORMAT_HINT}")
        if "key" in nodes[0] and nodes[0].keys() <= {"key", "attributes"}:
            raise InputError(f"the nodes are in graphology's format. {_FORMAT_HINT}")
    return nodes, links


def _find_endpoint_keys(links: list[Record], options: Options) -> list[str]:
    """Return the keys of a link's source and target, which are named as in an edge table."""
    spec, keys = TableSpec("edge", options), list(links[0]) if links else []
    if not spec.explicit_id_names and (not links or {"source", "target"} <= set(keys)):
        return ["source", "target"]
    if not (indices := spec.find_id_indices(keys)):
        raise spec.create_missing_id_error(keys)
    return [keys[index] for index in indices]


def _list_endpoints(links: list[Record], endpoint_keys: list[str]) -> list[Any]:
    """Return the endpoints of `links` as a flat list: source, target, source, target, ..."""
    try:
        return list(chain.from_iterable(map(itemgetter(*endpoint_keys), links)))
    except KeyError as error:
        link_number = next(
            number for number, link in enumerate(links, 1) if error.args[0] not in link
        )
        raise InputError(
            f'link number {link_number} has no "{error.args[0]}". {_FORMAT_HINT}'
        ) from None
