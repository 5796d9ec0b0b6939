"""The commands `gssl neo4j sandbox` and `gssl neo4j plugin`."""

import shutil
import signal
import sys
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from pathlib import Path

from gssl_graph import InputError
from gssl_neo4j.sandbox.install import RELEASES
from gssl_neo4j.sandbox.plugin import JAR_NAME, get_plugin_jar
from gssl_neo4j.sandbox.server import Sandbox

SUMMARY = "start a temporary Neo4j on loopback, with a worker, and print its NEO4J_* variables"
PLUGIN_SUMMARY = "write the jar with the gssl.* procedures, for an existing server"


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--version",
        choices=RELEASES,
        help="of Neo4j (default: the newest that supports the server's Java)",
    )
    parser.add_argument(
        "--java-home",
        metavar="DIRECTORY",
        help="the Java that runs the server (default: JAVA_HOME, or else the PATH)",
    )
    parser.add_argument(
        "--heap", default="2g", help="the maximum Java heap size (default: %(default)s)"
    )
    parser.add_argument(
        "--no-worker", action="store_true", help="do not start a worker for the jobs"
    )
    parser.add_argument(
        "--import",
        dest="files",
        type=Path,
        nargs="+",
        default=(),
        metavar="FILE",
        help="copy these files to the import directory, for LOAD CSV FROM file:///NAME",
    )
    parser.set_defaults(run=_run_sandbox)


def _run_sandbox(args: Namespace) -> None:
    """Run until interrupted. Only the variables go to stdout, so it is a valid dotenv file."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for path in args.files:
        if not path.is_file():
            raise InputError(f"--import must name existing files; there is no file {path}.")
    sandbox = Sandbox(
        args.version, java_home=args.java_home, heap=args.heap, worker=not args.no_worker
    )
    print(f"Starting Neo4j {sandbox.version}; a first start downloads it.", file=sys.stderr)
    with suppress(KeyboardInterrupt), sandbox as server:
        for path in args.files:
            shutil.copy(path, server.home / "import")
        print("\n".join(f"{name}={value}" for name, value in server.env.items()), flush=True)
        print("Ready. Ctrl-C stops the sandbox and deletes its data.", file=sys.stderr)
        server.wait()


def add_plugin_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "directory",
        nargs="?",
        default=".",
        type=Path,
        metavar="DIRECTORY",
        help="the output directory, such as the server's plugins directory (default: .)",
    )
    parser.set_defaults(run=_copy_plugin)


def _copy_plugin(args: Namespace) -> None:
    if not args.directory.is_dir():
        raise InputError(
            f"there is no directory {args.directory}; expected the server's plugins directory."
        )
    jar = shutil.copyfile(get_plugin_jar(), args.directory / JAR_NAME)
    print(f"Wrote {jar}. Neo4j loads it from its plugins directory at startup.")
