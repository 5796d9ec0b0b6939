"""Runs the chosen benchmarks and prints their tables as Markdown."""

from argparse import ArgumentParser
from importlib import import_module

from benchmarks.measure import describe_hardware

SUITES = (
    "solver",
    "hosts",
    "scaling",
    "neo4j_jobs",
    "accuracy",
    "tasks",
    "layouts",
    "relation_types",
    "titles",
    "trust",
    "chosen_labels",
    "changes",
    "cost",
    "prior_weights",
    "accuracy_model",
    "ablation",
    "points",
    "papers",
    "loop",
    "drawing",
    "files",
    "cluster",
    "interfaces",
)

parser = ArgumentParser(prog="python run.py benchmark", description=__doc__)
parser.add_argument("suites", nargs="*", default=SUITES, help=f"any of {', '.join(SUITES)} (all)")
parser.add_argument("--only", nargs="+", metavar="GRAPH", help="run only these graphs or families")
parser.add_argument("--seed", type=int, default=2027)
parser.add_argument("--repeats", type=int, default=3)
parser.add_argument(
    "--timeout-factor",
    type=float,
    default=1.1,
    help="stop a baseline at this multiple of the fastest one's time",
)
parser.add_argument(
    "--no-peers",
    dest="peers",
    action="store_false",
    help="in accuracy, tasks and loop, skip the baselines",
)
parser.add_argument("--chart", default="docs/speed.png")
if __name__ == "__main__":  # Dask's workers import this module.
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"suites must be among {', '.join(SUITES)}; got {unknown.pop()!r}")

    print(describe_hardware())
    for suite in options.suites:
        import_module(f"benchmarks.{suite}").run_benchmark(options)
