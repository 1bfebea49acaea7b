"""The version, apart from the package's root so that any layer may import it."""

__version__ = "0.2.0"
