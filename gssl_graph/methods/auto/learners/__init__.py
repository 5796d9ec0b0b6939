"""The learners of the stacking model, the boosted trees and the relation weights."""
