"""The roles that a token may have. `service.access` says which calls each may make."""

from typing import Literal, get_args

Role = Literal["owner", "door", "kiosk", "program"]
ROLES: tuple[Role, ...] = get_args(Role)
