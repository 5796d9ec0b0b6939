"""The base predictors of the ensemble. `registry.SIGNAL_TYPES` lists them."""
