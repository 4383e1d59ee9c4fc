"""What a task is given, and what it may raise. Nothing here touches a database."""

import json as jsonlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal
from urllib.parse import urlencode


class Dead(Exception):
    """Roll back, and make the event a dead letter at once."""


class Wait(Exception):
    """Roll back, let the entity's later events pass, and try again later."""


@dataclass(frozen=True)
class Call:
    """An outbound request, as `Event.call` noted it."""

    to: str
    method: str
    path: list[str]
    body: str
    headers: dict[str, str]
    key: str | None


@dataclass(frozen=True)
class Event:
    """A verified event that this handler has not applied before."""

    id: str
    source: str
    type: str
    entity: str | None
    time: datetime
    tenant: str | None
    """Whose event it is. For a source with no `tenants`, the shop or connected account."""
    fields: dict[str, Any] = field(repr=False)
    body: Any = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    attempt: int = 1
    traceparent: str | None = None
    calls: list[Call] = field(default_factory=list, repr=False)

    def call(
        self,
        to: str,
        path: Iterable[str | int] = (),
        *,
        json: Any = None,
        form: Mapping[str, str | int] | None = None,
        key: str | None = None,
        method: Literal["POST", "PUT", "PATCH", "DELETE"] = "POST",
        headers: Mapping[str, str] | None = None,
    ) -> None:
        """Have hookonce call one of the consumer's destinations after the commit, with an idempotency key."""
        if isinstance(path, str):
            raise TypeError('path is a list of segments, such as ["orders", order_id]')
        if form is not None and json is not None:
            raise TypeError("a call has json or a form, and not both")
        own_headers = {name.lower(): value for name, value in (headers or {}).items()}
        if form is None:
            body = jsonlib.dumps({} if json is None else json, separators=(",", ":"), allow_nan=False)
        else:
            body = urlencode(form)
            own_headers.setdefault("content-type", "application/x-www-form-urlencoded")
        # hookonce refuses an empty one.
        segments = ["" if segment is None else str(segment) for segment in path]
        self.calls.append(Call(to, method, segments, body, own_headers, key))
