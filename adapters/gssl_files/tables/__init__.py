"""Readers for the formats that contain a table of edges or of nodes."""
