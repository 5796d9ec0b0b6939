"""Types and algorithms that the SciPy, numba and cluster backends share. None imports numba."""
