"""`:GsslJob` nodes and the worker that runs them. docs/job-protocol.md specifies the protocol."""
