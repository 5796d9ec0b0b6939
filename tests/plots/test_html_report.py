import os
import re
import shutil
import subprocess
from html import unescape

import networkx as nx
import pytest

import gssl_graph as gssl
from shared_data import skip_or_fail

MARKUP = "<script>document.body.remove()</script><img src=x> é&amp;"


def parse_table_rows(page):
    cells = (re.findall("<td.*?>(.*?)</td>", row) for row in re.findall("<tr>.*?</tr>", page))
    return [[unescape(re.sub("<.*?>", "", cell)) for cell in row] for row in cells]


def render_report(output_directory, graph, labels, method="rendezvous"):
    gssl.report(gssl.classify(graph, labels, method=method), output_directory / "report.html")
    return (output_directory / "report.html").read_text("utf-8")


def test_browser_renders_metrics_and_escapes_names(tmp_path):
    if not (chromium := shutil.which("chromium")):
        skip_or_fail("needs Chromium")
    labels = dict.fromkeys(range(4), MARKUP) | dict.fromkeys([4, 12, 13, 14, 15], "b")
    render_report(tmp_path, nx.disjoint_union(nx.complete_graph(10), nx.complete_graph(6)), labels)
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking "
    flags += "disable-component-update disable-sync dump-dom"
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags += " no-sandbox"
    command = [chromium, *(f"--{flag}" for flag in flags.split())]
    command += [f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "report.html").as_uri()]
    page = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
    assert [MARKUP, "9", "4", "80%", "100%"] in parse_table_rows(page)
    assert ["4", "b", MARKUP] in parse_table_rows(page)
    assert not re.search("<(script|img|link|iframe)", page)


@pytest.mark.parametrize(
    ("labels", "expected_row", "method"),
    [
        ({0: "a"}, ["a", "4", "1"], "rendezvous"),
        ({0: "a", 3: "a"}, ["a", "4", "2"], "rendezvous"),
        ({0: "a", 1: "a", 2: "a", 3: "b"}, ["a", "3", "3"], "auto"),
        ({0: ["a", "b"], 3: ["a", "c"]}, ["a", "4", "2"], "auto"),
    ],
)
def test_report_lists_class_sizes_with_few_labels(tmp_path, labels, expected_row, method):
    graph = nx.path_graph(4)
    graph.add_node("alone")
    rows = parse_table_rows(render_report(tmp_path, graph, labels, method))
    assert expected_row in [row[:3] for row in rows]
    assert ["alone", "(unreached)", "–"] in rows


def test_report_omits_accuracy_with_one_label_per_class(tmp_path):
    page = render_report(tmp_path, nx.path_graph(4), {0: "a", 3: "b"})
    assert "To measure the quality" in page
    assert "Accuracy" not in page


def test_report_truncates_tables_to_limit_file_size(tmp_path):
    page = render_report(tmp_path, nx.cycle_graph(600), {2 * i: f"{i:x>999}" for i in range(300)})
    assert "and 275 more" in page
    assert len(page) < 120_000


def test_failed_report_preserves_existing_file(tmp_path):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    result = gssl.classify(nx.path_graph(4), {0: "a", 3: "b"})
    (path := tmp_path / "report.html").write_text("old")
    with pytest.raises(KeyboardInterrupt), gssl.on_progress(raise_interrupt):
        gssl.report(result, path)
    for name, message in (("edges.csv", "use .html"), ("absent/a.html", "no directory")):
        with pytest.raises(gssl.InputError, match=message):
            gssl.report(result, tmp_path / name)
    assert [child.read_text() for child in tmp_path.iterdir()] == ["old"]


def test_repr_html_lists_first_nodes_and_escapes_classes():
    graph = nx.path_graph(100)
    graph.remove_edge(1, 2)
    page = gssl.classify(graph, {0: "<b>"}, method="rendezvous")._repr_html_()
    assert parse_table_rows(page)[2:4] == [["1", "<b>", "1.000"], ["2", "(unreached)", ""]]
    assert "and 90 more" in page


def test_report_restricts_to_targets_and_includes_metrics_and_acceptance(tmp_path):
    graph = nx.random_partition_graph([270, 30], 0.2, 0.002, seed=0)
    for node in range(300):
        graph.nodes[node].update(name=f"{MARKUP} {node}"[-30:], colour=("red", "blue")[node < 270])
    graph.add_edges_from((f"tag {node}", node) for node in range(50))
    labels = {node: "rare" if node >= 270 else "usual" for node in range(0, 300, 2)}
    result = gssl.classify(graph, labels, targets=range(300), names="name", features=["colour"])
    gssl.report(result, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    metrics, rows = dict(re.findall("<dt>(.*?)</dt><dd>(.*?)</dd>", page)), parse_table_rows(page)
    assert (metrics["Targets"], metrics["Baseline"], metrics["By chance"]) == (
        "300",
        "90.0%",
        "0.100",
    )
    assert metrics["95% interval"] == f"{gssl.evaluate(result).interval[0]:.1%} to 100.0%"
    assert ["usual", "270", "135", "100%", "100%"] in rows
    assert ["colour", "category"] in rows
    expected_text = f"about {result.accept(0.99).labels_needed} labels"
    assert any(row[:1] == ["99%"] and expected_text in row[2] for row in rows)
    assert any(row[:1] == ["90%"] and f"{len(result.accept(0.9))} (" in row[2] for row in rows)
    assert page.count("<circle") == 200
    assert f"<title>1 ({graph.nodes[1]['name']}): usual" in unescape(page)
    assert "<img" not in page


def test_report_includes_reason_if_accuracy_cannot_be_estimated(tmp_path):
    graph = nx.disjoint_union_all([nx.path_graph(5)] * 60)
    page = render_report(tmp_path, graph, {5 * k: k % 2 for k in range(60)}, "auto")
    assert "The accuracy cannot be estimated" in page
    assert "sample_audit_nodes" in page
    assert "more audit labels" in page
    assert not re.search(r"\bnan|Precision", page)


def render_result(output_directory, result):
    gssl.report(result, output_directory / "report.html")
    return unescape((output_directory / "report.html").read_text("utf-8"))


@pytest.mark.parametrize("multi_label", [False, True])
def test_audit_report_has_class_precisions_and_exact_thresholds(tmp_path, multi_label):
    def get_true_label(node):
        name = "abc"[node // 300]
        return ([name] if name == "c" else [name, "d"]) if multi_label else name

    graph = nx.random_partition_graph([300] * 3, 0.02, 0.004, seed=0)
    result = gssl.classify(graph, {node: get_true_label(node) for node in range(0, 900, 10)})
    answers = {node: get_true_label(node) for node in gssl.sample_audit_nodes(result, 200)}
    result = gssl.update(result, answers, audit=True)
    page = render_result(tmp_path, result)
    metrics, rows = dict(re.findall("<dt>(.*?)</dt><dd>(.*?)</dd>", page)), parse_table_rows(page)
    assert (metrics["Known"], metrics["In the audit"]) == ("290", "200")
    assert "rest on 200 audit labels" in page
    assert ({"Micro-F1", "Exact match"} <= metrics.keys()) == multi_label

    accepted, table = result.accept(0.9), result.to_pandas().query("not gssl_known")
    (threshold,) = (float(row[1]) for row in rows if row[:1] == ["90%"])
    assert set(table.index[table["gssl_confidence"] >= threshold]) == set(accepted) != set()
    for name, entry in accepted.per_class.items():
        cell = f"{entry.precision:.0%} of {entry.support}; {entry.count} accepted"
        assert any(row[:1] == [name] and cell in row for row in rows)
    needed_counts = {result.accept(precision).audit_labels_needed for precision in (0.95, 0.99)}
    printed_counts = re.findall(r"about (\d+) more audit labels", page.replace(",", ""))
    assert set(map(int, printed_counts)) == needed_counts - {None} != set()


def test_report_lists_weak_class_first_and_counts_its_excluded_nodes(tmp_path):
    graph = nx.random_partition_graph([600, 600, 60], 0.05, 0, seed=0)
    labels = {node: "abc"[node // 600] for node in range(0, 1260, 10)}
    result = gssl.classify(graph, labels, method="rendezvous")
    answers = {node: "aba"[node // 600] for node in gssl.sample_audit_nodes(result, 300)}
    result = gssl.update(result, answers, audit=True)
    page = render_result(tmp_path, result)
    excluded_count = len({node for node in result if result.labels[node] == "c"} - {*result.known})
    assert (
        f"At 80%, some predictions reach the threshold and are left out ({excluded_count})" in page
    )
    first_row = parse_table_rows(page[page.index("Precision of each class") :])[1]
    support = result.accept(0.8).per_class["c"].support
    assert (first_row[0], first_row[-1]) == ("c", f"0% of {support}; left out")


def test_report_names_time_split(tmp_path):
    graph = nx.random_partition_graph([100, 100], 0.1, 0.01, seed=0)
    nx.set_node_attributes(graph, {node: node % 100 for node in graph}, "day")
    labels = {node: node // 100 for node in graph if node % 100 < 60}
    result = gssl.classify(graph, labels, method="pgp", time="day")
    page = render_result(tmp_path, result)
    assert f"rest on {gssl.evaluate(result).basis_description}. The latest labels" in page
