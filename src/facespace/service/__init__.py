"""A gallery over HTTP, with a page for enrolling and signing in. Needs the extra `serve`."""

from facespace.service.app import create_app

__all__ = ["create_app"]
