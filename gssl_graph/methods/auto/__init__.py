"""The default method: a stacked ensemble that is fitted on out-of-fold predictions."""

from gssl_graph.methods.auto.estimator import Auto
from gssl_graph.methods.auto.model import Model
from gssl_graph.methods.auto.summary import Learned

__all__ = ["Auto", "Learned", "Model"]
