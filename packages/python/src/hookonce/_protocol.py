"""The requests and answers of hookonce's SQL functions, which hold all the rules. Nothing here touches a database."""

import json
import re
import traceback
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import NamedTuple

from ._event import Dead, Event, Wait

CONNECTION_LOST = "08006"
NEEDS_READ_COMMITTED = "HK012"
READ_COMMITTED = "SET TRANSACTION ISOLATION LEVEL READ COMMITTED"


class Request(NamedTuple):
    """`SELECT hookonce.<function>(<json>)`"""

    function: str
    json: str


@dataclass(frozen=True)
class Claimed:
    id: str
    lease: str
    name: str
    event_id: str
    alone: bool


class Claim(NamedTuple):
    tasks: list[Claimed]
    more: bool
    """More may be due than was looked at."""
    lost: list[str]
    """The leases of those that were overdue, and have been taken back."""


def claim(
    consumer: str, tasks: Iterable[str], count: int, running: int, lease: float, overdue: list[Claimed]
) -> Request:
    asked = {"consumer": consumer, "tasks": list(tasks), "count": count, "running": running, "lease_seconds": lease}
    return Request("claim", json.dumps({"protocol": 1, "overdue": [asdict(it) for it in overdue], **asked}))


def read_claim(answer: str) -> Claim:
    read = json.loads(answer)
    tasks = [Claimed(it["id"], it["lease"], it["name"], it["event_id"], it["alone"]) for it in read["tasks"]]
    return Claim(tasks, read["more"], read["lost"])


def complete(task: Claimed) -> Request:
    return Request("complete", json.dumps({"id": task.id, "lease": task.lease, "guard": True}))


def read_event(answer: str) -> Event:
    read = json.loads(answer)
    event = read["event"]
    # Python 3.10 reads neither a Z nor nanoseconds.
    time = re.sub(r"(\.\d{6})\d+", r"\1", event["time"]).replace("Z", "+00:00")
    return Event(
        id=event["id"],
        source=event["source"],
        type=event["type"],
        entity=event.get("subject"),
        time=datetime.fromisoformat(time),
        tenant=event.get("tenant", event.get("account")),
        fields=read["fields"],
        body=event.get("data"),
        headers=event["headers"],
        attempt=read["attempt"],
        traceparent=read["traceparent"],
    )


def finish(task: Claimed, event: Event) -> Request:
    return Request("finish", json.dumps({"id": task.id, "calls": [asdict(call) for call in event.calls]}))


def fail(task: Claimed, error: BaseException, *, has_begun: bool) -> Request:
    """An error before the transaction has begun cannot be the task's."""
    failure = {
        "kind": "dead" if isinstance(error, Dead) else "wait" if isinstance(error, Wait) else "error",
        "sqlstate": sqlstate(error) if has_begun else CONNECTION_LOST,
        "type": type(error).__name__,
        "message": _storable(_message(error)[:2000]),
        "traceback": _storable("".join(traceback.format_exception(error))[-16000:]),
    }
    return Request("fail", json.dumps({"id": task.id, "lease": task.lease, **failure}))


def explain(error: Exception) -> str:
    """Why a claim failed."""
    is_missing = sqlstate(error) in ("3F000", "42883")
    return "hookonce has not started on this database; is it the one in hookonce.toml?" if is_missing else str(error)


def sqlstate(error: BaseException) -> str | None:
    """That of the driver's own error, however an ORM or the task has wrapped it."""
    chain = list(_causes(error))
    codes = (getattr(it, "sqlstate", None) or getattr(it, "pgcode", None) for it in chain)
    code = next((it for it in codes if isinstance(it, str)), None)
    return code or (CONNECTION_LOST if any(map(_is_disconnect, chain)) else None)


def _is_disconnect(error: BaseException) -> bool:
    kind = type(error)
    is_psycopgs = kind.__module__.startswith("psycopg") and kind.__name__ in ("OperationalError", "InterfaceError")
    return is_psycopgs or getattr(error, "connection_invalidated", False) is True


def _causes(error: BaseException) -> Iterator[BaseException]:
    link: BaseException | None = error
    # A chain can be a circle.
    for _ in range(20):
        if link is None:
            return
        yield link
        link = link.__cause__ or link.__context__


def _message(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return "(an error that has no text)"


def _storable(text: str) -> str:
    """Postgres takes neither a NUL nor half of a surrogate pair."""
    return text.encode(errors="replace").decode().replace("\0", "?")
