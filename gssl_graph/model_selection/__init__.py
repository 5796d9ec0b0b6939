"""Cross-validation, metrics and selective prediction."""
