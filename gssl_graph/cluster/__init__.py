"""The solver's and the attributed graph's interfaces, for edges that stay on a cluster.

A piece is one partition of the input. A shard is a range of rows of the transition matrix.
"""
