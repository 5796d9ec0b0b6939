"""XML parsing with lxml, subject to the limits on size and nesting depth."""

import gc
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from lxml import etree

from gssl_files.graphs.text import VALUE_TOO_LONG_MESSAGE, create_line_error
from gssl_files.limits import MAX_NESTING_DEPTH, MAX_VALUE_BYTES, check_size, create_nesting_error
from gssl_graph import InputError

Element = Any
ElementFinder = Callable[[str], list[Element]]
"""Returns the elements with the given local name, in document order."""

_SAFE_OPTIONS = {
    "resolve_entities": False,
    "no_network": True,
    "load_dtd": False,
    "collect_ids": False,
}
_TREE_BYTES_PER_FILE_BYTE = 15
_CHUNK_BYTES = 2**17
_is_too_deep = etree.XPath(f"boolean({'/*' * (MAX_NESTING_DEPTH + 1)})")


def parse_tree(data: bytes, **options: Any) -> Element:
    """Parse the whole document in `data` and return its root element."""
    check_size(len(data) * _TREE_BYTES_PER_FILE_BYTE)
    with _guard_parsing():
        root = etree.fromstring(data, parser := etree.XMLParser(**_SAFE_OPTIONS | options))
    _check_tree(root, parser.error_log)
    return root


def stream_graph(
    path: Path, root_name: str, container_xpath: str, consume_batch: Callable[[ElementFinder], None]
) -> Element:
    """Pass the children of the elements at `container_xpath` to `consume_batch`, in batches.

    Return the <graph> element without those children. Building the whole tree would be slower, and
    would take many times the file size in memory.
    """
    strip_options = dict.fromkeys(["remove_blank_text", "remove_comments", "remove_pis"], True)
    parser = etree.XMLPullParser(
        ["start"], tag=f"{{*}}{root_name}", **_SAFE_OPTIONS, **strip_options
    )

    def flush_batch(root: Element, is_partial: bool) -> None:
        _check_tree(root, parser.feed_error_log)
        if (name := etree.QName(root).localname) != root_name:
            raise InputError(
                f"the root element is <{name}>, not <{root_name}>. Use the extension of the file's "
                "format."
            )
        if declared_entities := get_entities(root):
            raise InputError(
                f"entity {declared_entities[0].name!r} is not expanded, for security. Replace it "
                "with its text."
            )
        containers = root.xpath(container_xpath)
        open_elements = containers[-1][-1:] if containers and is_partial else []
        consume_batch(partial(_find_elements, containers, open_elements))
        for container in containers:
            # The parser may still append to the last child, so that child stays in the tree.
            has_open_child = open_elements and container is containers[-1]
            del container[: -1 if has_open_child else None]

    root = None
    with path.open("rb") as file, _guard_parsing():
        parser.feed(b"")
        while chunk := file.read(_CHUNK_BYTES):
            parser.feed(chunk)
            for _, element in parser.read_events():
                root = element.getroottree().getroot()
            if root is not None and file.peek(1):
                flush_batch(root, is_partial=True)
        root = parser.close()
    flush_batch(root, is_partial=False)
    if not (graphs := get_children(root, "graph")):
        raise InputError("the file has no <graph> element. Export the graph again.")
    reject_elements(
        graphs[1:], "expected one <graph>, found a second graph. Save each in a separate file."
    )
    return graphs[0]


def _find_elements(
    containers: list[Element], open_elements: list[Element], name: str
) -> list[Element]:
    """Return the `name` elements in `containers`, except those within `open_elements`."""
    elements: list[Element] = []
    for container in containers:
        elements += container.iter(qualify_tag(container, name))
    for open_element in open_elements if elements else ():
        del elements[len(elements) - len(list(open_element.iter(elements[0].tag))) :]
    return elements


@contextmanager
def _guard_parsing() -> Iterator[None]:
    """Convert lxml's errors, and pause garbage collection, which new elements trigger often."""
    restore_gc = gc.enable if gc.isenabled() else gc.disable
    gc.disable()
    try:
        yield
    except etree.XMLSyntaxError as error:
        if "depth" in error.msg:
            raise create_nesting_error() from None
        if "amplification" in error.msg:
            raise InputError(
                "entities expand to more than the parser's limit. Replace them with their text."
            ) from None
        if "XML_PARSE_HUGE" in error.msg:
            raise InputError(VALUE_TOO_LONG_MESSAGE) from None
        raise InputError(
            f"the file is not well-formed XML ({error.msg!r:.200}). Correct the syntax or, if the "
            "file is truncated, export it again. If it is not UTF-8, name its encoding in the XML "
            "declaration."
        ) from None
    finally:
        restore_gc()


def _check_tree(root: Element, error_log: Any) -> None:
    if entries := error_log.filter_types([etree.ErrorTypes.WAR_UNDECLARED_ENTITY]):
        raise create_line_error(
            entries[0].line, "an external entity is not fetched. Replace it with its text."
        )
    if _is_too_deep(root):
        raise create_nesting_error()


def get_entities(root: Element) -> list[Any]:
    declarations = root.getroottree().docinfo.internalDTD
    return [] if declarations is None else list(declarations.entities())


def qualify_tag(element: Element, name: str) -> str:
    """Return `name` qualified with the namespace of `element`."""
    return str(element.tag[: element.tag.find("}") + 1] + name)


def get_children(parent: Element, name: str) -> list[Element]:
    return list(parent.iterchildren(qualify_tag(parent, name)))


def get_parents(elements: list[Element]) -> list[Element]:
    return list(map(etree.ElementBase.getparent, elements))


def to_string_array(texts: list[str | None]) -> Any:
    array = pa.array(texts, pa.large_string())
    is_large = array.get_total_buffer_size() > MAX_VALUE_BYTES
    if is_large and pc.max(pc.binary_length(array)).as_py() > MAX_VALUE_BYTES:
        raise InputError(VALUE_TOO_LONG_MESSAGE)
    return array


def read_attribute(elements: list[Element], name: str, required: bool = False) -> Any:
    """Return the attribute `name` of `elements` as Arrow strings, null where it is absent."""
    values = to_string_array(list(map(etree.ElementBase.get, elements, repeat(name.encode()))))
    if required and values.null_count:
        invalid_elements = [element for element in elements if element.get(name) is None]
        reject_elements(
            invalid_elements, f"the element has no {name!r} attribute, which is required."
        )
    return values


def parse_choice(name: str, choices: Mapping[str, bool], text: str) -> bool:
    """Look up `text`, the value of the attribute `name`, in `choices`."""
    if (value := choices.get(text.strip().lower())) is None:
        raise InputError.from_unknown_name(f"{name} value", text, choices)
    return value


def reject_elements(elements: list[Element], message: str) -> None:
    """Raise `InputError` with the line number of the first of `elements`, if there is any."""
    if elements:
        raise create_line_error(elements[0].sourceline, message)


def check_child_tags(containers: list[Element], *expected_names: str) -> None:
    """Reject children not named in `expected_names`: they may be misspelled nodes or edges."""
    for parent in containers:
        tags = [qualify_tag(parent, name) for name in expected_names]
        if len(list(parent.iterchildren(*tags))) < len(parent):
            unexpected = next(child for child in parent if child.tag not in tags)
            name = etree.QName(unexpected).localname
            reject_elements(
                [unexpected],
                f"unexpected element <{name}>; expected one of {expected_names}. Correct or remove "
                "it.",
            )
