"""Conversion and validation of a run's inputs. Later stages do not validate them again."""
