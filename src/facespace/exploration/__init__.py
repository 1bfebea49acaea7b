"""A teacher's view of face space: what PCA and ICA do to a face."""

from facespace.exploration.fitting import Exploration, explore

__all__ = ["Exploration", "explore"]
