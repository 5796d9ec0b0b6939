"""`python -m gssl_graph` is the `gssl` command."""

from gssl_graph.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
