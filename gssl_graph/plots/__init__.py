"""Visualization of a result, as a matplotlib figure or an HTML report."""
