import csv
import io

import pytest

from gssl_graph.cli import main


@pytest.fixture
def classify_arguments(tmp_path):
    (tmp_path / "edges.csv").write_text("source,target\na,far\n")
    (tmp_path / "nodes.csv").write_text("id,topic,x,y\na,A,0,0\nnear,,1,0\nb,B,9,9\nfar,,9,8\n")
    return ["classify", f"{tmp_path}/edges.csv", f"--nodes={tmp_path}/nodes.csv", "--label=topic"]


@pytest.mark.parametrize(("flags", "far_probability"), [(["--knn-only"], 0), ([], 2 / 3)])
def test_knn_flags_add_edges_from_coordinates(classify_arguments, capsys, flags, far_probability):
    assert (
        main([*classify_arguments, "--method=rendezvous", "--knn", "x", "y", "--knn-k=1", *flags])
        == 0
    )
    rows = csv.DictReader(io.StringIO(capsys.readouterr().out))
    probabilities = {row["id"]: float(row["gssl_p_A"]) for row in rows}
    assert probabilities == pytest.approx({"a": 1, "near": 1, "b": 0, "far": far_probability})


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--knn-only"], "need --knn,"), (["--knn=x", "--knn-k=0"], "--knn-k is 0")],
)
def test_invalid_knn_flags_are_named_in_error(classify_arguments, capsys, flags, message):
    assert main([*classify_arguments, *flags]) == 1
    assert message in capsys.readouterr().err
