"""Putting methods on the application as the calls under /v1."""

from collections.abc import Iterable
from typing import Any

from fastapi import Depends, FastAPI

from facespace.service.forms import refuse_unknown_input

# An answer, which FastAPI checks against its schema.
type Json = dict[str, Any]
# The HTTP method, the function, the schema of its answer, and more for its description.
type Call = tuple[str, Any, Any, Json]


def add_calls(app: FastAPI, calls: Iterable[Call]) -> None:
    """Each call's path is its function's name, and its description that function's docstring."""
    for method, call, answer, body in calls:
        app.add_api_route(
            f"/v1/{call.__name__}",
            call,
            methods=[method],
            operation_id=call.__name__,
            dependencies=[Depends(refuse_unknown_input)],
            response_model=answer,
            response_model_exclude_unset=True,
            openapi_extra=body | {"security": [{"token": []}]},
        )
