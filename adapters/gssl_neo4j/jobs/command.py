"""The command `gssl neo4j worker`."""

import logging
import os
import signal
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from threading import Timer

from gssl_graph import InputError
from gssl_neo4j.connection import connect, read_connection_variables
from gssl_neo4j.limits import DEFAULT_CACHE_MEGABYTES, Limits
lazy from gssl_neo4j.jobs.worker import SHUTDOWN_TIMEOUT_SECONDS, Worker

SUMMARY = "serve the jobs that are started from Cypher"

# In the order of the parameters of `Limits.apply_worker_limits`.
_LIST_OPTIONS = {
    "allow_labels": "read only nodes with one of these labels",
    "allow_types": "read only relationships of these types",
    "allow_properties": "read only these node and relationship properties",
    "deny_labels": "read no node with one of these labels",
}

type _Environment = Mapping[str, str | None]


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--once",
        action="store_true",
        help="run the queued jobs, then exit, with status 1 if any failed",
    )
    parser.add_argument(
        "--lease",
        type=float,
        default=20,
        metavar="SECONDS",
        help="the heartbeat timeout, after which another worker reclaims the job (default: 20)",
    )
    parser.add_argument(
        "--keep-megabytes",
        type=float,
        default=os.environ.get("GSSL_KEEP_MEGABYTES", DEFAULT_CACHE_MEGABYTES),
        metavar="MB",
        help="the memory limit for cached runs, which fromJob and watches use "
        f"(default: GSSL_KEEP_MEGABYTES, or {DEFAULT_CACHE_MEGABYTES})",
    )
    group = parser.add_argument_group(
        "what jobs may read",
        "A server with roles requires the three allow-lists, or --allow-all.",
    )
    for option, description in _LIST_OPTIONS.items():
        group.add_argument(
            f"--{option.replace('_', '-')}",
            action="extend",
            nargs="+",
            metavar="NAME",
            help=f"{description} (default: GSSL_{option.upper()}, comma-separated)",
        )
    group.add_argument(
        "--allow-all",
        action="store_true",
        help="allow every name of each kind that has no list (default: GSSL_ALLOW_ALL)",
    )
    parser.set_defaults(run=_run_worker)


def _get_names(args: Namespace, environment: _Environment, option: str) -> list[str] | None:
    """Return the names from the flag `option`, else from its environment variable, else None."""
    if (names := getattr(args, option)) is not None:
        return list(names)
    if (text := environment.get(f"GSSL_{option.upper()}")) is None:
        return None
    return [name.strip() for name in text.split(",") if name.strip()]


def _parse_allow_all(environment: _Environment) -> bool:
    value = (environment.get("GSSL_ALLOW_ALL") or "false").lower()
    if value not in ("true", "1", "false", "0"):
        raise InputError(f"GSSL_ALLOW_ALL must be true or false; got {value!r}.")
    return value in ("true", "1")


def _run_worker(args: Namespace) -> int:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    logging.getLogger("gssl_neo4j").addHandler(handler)
    logging.getLogger("gssl_neo4j").setLevel(logging.INFO)
    # Limits, unlike credentials, merge both sources, so one that the env file omits still applies.
    environment = {**os.environ, **read_connection_variables(args.env_file)}
    limits = Limits().apply_worker_limits(
        *(_get_names(args, environment, name) for name in _LIST_OPTIONS)
    )
    allow_all = args.allow_all or _parse_allow_all(environment)
    with connect(args.env_file) as driver:
        worker = Worker(
            driver, args.database, args.lease, limits, args.keep_megabytes, allow_all=allow_all
        )

        def stop_worker(*_: object) -> None:
            worker.request_stop()
            # Force the exit if a lock blocks a query. The heartbeat thread requeues the job first.
            exit_timer = Timer(SHUTDOWN_TIMEOUT_SECONDS, os._exit, [0])
            exit_timer.daemon = True
            exit_timer.start()

        for signal_number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(signal_number, stop_worker)
        worker.serve_jobs(once=args.once)
    return 1 if args.once and worker.failure_count else 0
