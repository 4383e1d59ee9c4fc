"""For your own tests, which call a task as a plain function, with their own database and no hookonce."""

from dataclasses import replace
from datetime import datetime, timezone
from typing import Any
from uuid import uuid4

from ._event import Event

__all__ = ["make_event"]


def make_event(body: Any = None, **attributes: Any) -> Event:
    """An event with this body, and any other attribute, such as `fields`. A task's calls end up in its `calls`."""
    made_up = Event(
        id=f"evt_{uuid4().hex}",
        source="test",
        type="test",
        entity=None,
        time=datetime.now(timezone.utc),
        tenant=None,
        fields={},
        body=body,
        headers={},
    )
    return replace(made_up, **attributes)
