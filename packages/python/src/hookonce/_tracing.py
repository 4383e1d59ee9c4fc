"""Where the application has OpenTelemetry, a task's spans go on with its event's trace."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from ._event import Event

HAS_OPENTELEMETRY = find_spec("opentelemetry") is not None and find_spec("opentelemetry.propagate") is not None


@contextmanager
def continuing(event: Event) -> Iterator[None]:
    if event.traceparent is None or not HAS_OPENTELEMETRY:
        yield
        return
    from opentelemetry import context, propagate

    token = context.attach(propagate.extract({"traceparent": event.traceparent}))
    try:
        yield
    finally:
        context.detach(token)
