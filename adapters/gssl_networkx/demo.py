"""`gssl demo`: predict how Zachary's karate club split, from two labeled members."""

from argparse import Namespace
from typing import Any

lazy import networkx

from gssl_graph import classify
from gssl_graph.cli import erase_progress, print_summary, summarise

_INSTRUCTOR, _PRESIDENT = 0, 33
_BAR_WIDTH = 30


def register(commands: Any) -> None:
    parser = commands.add_parser(
        "demo", help="label a built-in graph and show the outcome", description=__doc__
    )
    parser.set_defaults(run=_run_demo)


def _run_demo(_: Namespace) -> None:
    club = networkx.karate_club_graph()
    true_labels = dict(club.nodes(data="club"))
    labels = {member: true_labels[member] for member in (_INSTRUCTOR, _PRESIDENT)}
    result = classify(club, labels)
    erase_progress()
    left_class, right_class = labels.values()
    half_width = _BAR_WIDTH // 2

    print(
        f"A karate club of {len(club)} members split in two (Zachary, 1977). Given who met whom,\n"
        "and the sides of the two leaders alone, which side did each member take?\n"
    )
    bar_header = f"{left_class + ' (#)':<{half_width}}{'(.) ' + right_class:>{half_width}}"
    print(f"member  {bar_header}  side     probability")
    for member in sorted(club, key=lambda member: -result[member][left_class]):
        predicted_class = result.labels[member]
        bar = "#" * round(result[member][left_class] * _BAR_WIDTH)
        true_class = true_labels[member]
        remark = "" if predicted_class == true_class else f"in fact joined {true_class}"
        probability = result[member][predicted_class]
        row = f"{member:>6}  {bar:.<{_BAR_WIDTH}}  {predicted_class!s:<7}  {probability:>4.0%}"
        print(f"{row}  {'known' if member in labels else remark}".rstrip())

    unlabeled_members = [member for member in club if member not in labels]
    correct_count = sum(
        result.labels[member] == true_labels[member] for member in unlabeled_members
    )
    print(
        f"\n{correct_count} of the {len(unlabeled_members)} predictions match the side that was "
        "taken.\n"
    )
    print_summary(summarise(result))
    print("\nYour turn: gssl classify edges.csv --nodes nodes.csv --label COLUMN -o labelled.csv")
