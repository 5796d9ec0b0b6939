"""Maps file extensions to formats."""


def _index_by_extension(**extensions_by_format: str) -> dict[str, str]:
    return {
        f".{extension}": format_name
        for format_name, extensions in extensions_by_format.items()
        for extension in extensions.split()
    }


TABLE_FORMATS = _index_by_extension(
    delimited="csv tsv txt tab dat edges edgelist el ncol cites labels nodes content",
    parquet="parquet",
    json_lines="jsonl ndjson",
    excel="xlsx xlsm",
    vertex_values="clu vec",
)
GRAPH_FORMATS = _index_by_extension(
    graphml="graphml xml",
    gexf="gexf",
    gml="gml",
    pajek="net paj",
    node_link="json",
    rdf="ttl n3 nt rdf owl",
)
EXTENSIONS = (*TABLE_FORMATS, *GRAPH_FORMATS)
DIRECTORY_EXTENSIONS = tuple(
    extension for extension in EXTENSIONS if TABLE_FORMATS.get(extension) != "json_lines"
)
"""The extensions that are read from a directory, where JSON Lines files are usually logs."""
NODE_EXTENSIONS = (".labels", ".nodes", ".content", ".clu", ".vec")
"""Files with these extensions are node tables, even without a header."""
