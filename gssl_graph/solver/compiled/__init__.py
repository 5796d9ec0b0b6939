"""The numba kernels for large graphs. Importing any of these modules imports numba."""
