"""Graph file formats, one module or package per format.

`read_graph(path)` returns a `ParsedGraph`. `write_annotated_copy(path, columns, output)` copies the
file to `output` with `columns` as node properties. `path` is never compressed. The caller adds the
file name to error messages.
"""
