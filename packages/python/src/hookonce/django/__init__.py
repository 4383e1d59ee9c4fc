"""A worker on Django. Each task runs in `transaction.atomic`, so it uses its models as ever.

With "hookonce.django" in INSTALLED_APPS, `manage.py hookonce_worker` runs it.
"""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from asgiref.sync import async_to_sync
from django.db import DEFAULT_DB_ALIAS, connections, transaction
from django.db.backends.base.base import BaseDatabaseWrapper

from .._protocol import Request
from .._workers import ThreadSession, ThreadWorker

__all__ = ["Worker"]


class _Session(ThreadSession[BaseDatabaseWrapper]):
    def __init__(self, using: str) -> None:
        super().__init__()
        self._using = using
        self._used: set[BaseDatabaseWrapper] = set()

    @contextmanager
    def connection(self, *, in_transaction: bool) -> Iterator[BaseDatabaseWrapper]:
        connection = connections[self._using]
        try:
            with transaction.atomic(self._using, durable=True) if in_transaction else nullcontext():
                yield connection
        except BaseException:
            # Django looks for broken connections only between requests.
            for it in connections.all(initialized_only=True):
                if it.connection is not None and not it.is_usable():
                    it.close()
            raise
        finally:
            self._used.update(connections.all(initialized_only=True))

    def select(self, tx: BaseDatabaseWrapper, request: Request) -> Any:
        with tx.cursor() as cursor:
            cursor.execute(f"SELECT hookonce.{request.function}(%s)", [request.json])
            return cursor.fetchone()[0]

    def execute(self, tx: BaseDatabaseWrapper, sql: str) -> None:
        with tx.cursor() as cursor:
            cursor.execute(sql)

    def disconnect(self) -> None:
        for connection in self._used:
            # It belongs to another thread, which is idle now.
            connection.inc_thread_sharing()
            connection.close()


class Worker(ThreadWorker[BaseDatabaseWrapper]):
    """`using` names the consumer's database. `lease` is how many seconds a transaction may sit idle."""

    def __init__(
        self, *, consumer: str, using: str = DEFAULT_DB_ALIAS, concurrency: int = 8, lease: float = 30
    ) -> None:
        super().__init__(consumer=consumer, concurrency=concurrency, lease=lease)
        self._using = using

    def _open(self) -> _Session:
        return _Session(self._using)

    def _blocking(self, function: Callable[..., Any]) -> Callable[..., Any]:
        if not inspect.iscoroutinefunction(function):
            return function
        # The ORM's async methods come back to the calling thread, and so to its transaction.
        return lambda event, tx: async_to_sync(function)(event, tx)
