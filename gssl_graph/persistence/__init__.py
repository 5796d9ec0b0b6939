"""Saved runs: their schema, migrations and archive format."""
