"""Run your own functions for webhooks: once, in order, inside your own transaction.

`Worker` and `AsyncWorker` here are for psycopg 3. `hookonce.django` and `hookonce.sqlalchemy` have their own.
"""

from ._event import Call, Dead, Event, Wait
from ._psycopg import AsyncWorker, Worker
from ._wake import is_wake_request

__all__ = ["AsyncWorker", "Call", "Dead", "Event", "Wait", "Worker", "is_wake_request"]
