"""Workers on psycopg 3. It is imported late, since users of Django or SQLAlchemy may have another driver."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any

from ._event import Dead
from ._protocol import Request
from ._workers import AsyncSession, CoroutineWorker, ThreadSession, ThreadWorker

if TYPE_CHECKING:
    from psycopg import AsyncConnection, Connection

# So that a connection which has fallen silent ends, unless the URL says otherwise.
PATIENCE = {"connect_timeout": "10", "keepalives_idle": "10", "keepalives_interval": "5", "tcp_user_timeout": "30000"}
# psycopg would swallow that, and the task would seem to have succeeded.
ROLLED_BACK = "the task raised psycopg.Rollback"


def _settings(url: str) -> dict[str, Any]:
    from psycopg.conninfo import conninfo_to_dict

    # Prepared statements do not pass every pooler.
    return {**PATIENCE, **conninfo_to_dict(url), "autocommit": True, "prepare_threshold": None}


def _cursor_options() -> dict[str, Any]:
    """A task may have set another row factory."""
    from psycopg.rows import scalar_row

    return {"row_factory": scalar_row}


class _Session(ThreadSession["Connection[Any]"]):
    def __init__(self, settings: dict[str, Any]) -> None:
        super().__init__()
        self._settings = settings
        self._idle: SimpleQueue[Connection[Any]] = SimpleQueue()

    @contextmanager
    def connection(self, *, in_transaction: bool) -> Iterator[Connection[Any]]:
        from psycopg import Connection, Rollback

        try:
            connection = self._idle.get_nowait()
        except Empty:
            connection = Connection.connect(**self._settings)
        try:
            with connection.transaction() if in_transaction else nullcontext():
                try:
                    yield connection
                except Rollback as error:
                    raise Dead(ROLLED_BACK) from error
        finally:
            if not connection.closed:
                self._idle.put(connection)

    def select(self, tx: Connection[Any], request: Request) -> Any:
        with tx.cursor(**_cursor_options()) as cursor:
            return cursor.execute(f"SELECT hookonce.{request.function}(%s)", [request.json]).fetchone()

    def execute(self, tx: Connection[Any], sql: str) -> None:
        tx.execute(sql)

    def disconnect(self) -> None:
        while not self._idle.empty():
            self._idle.get().close()


class _AsyncSession(AsyncSession["AsyncConnection[Any]"]):
    def __init__(self, settings: dict[str, Any]) -> None:
        self._settings = settings
        self._idle: list[AsyncConnection[Any]] = []

    @asynccontextmanager
    async def connection(self, *, in_transaction: bool) -> AsyncIterator[AsyncConnection[Any]]:
        from psycopg import AsyncConnection, Rollback

        connection = self._idle.pop() if self._idle else await AsyncConnection.connect(**self._settings)
        try:
            async with connection.transaction() if in_transaction else nullcontext():
                try:
                    yield connection
                except BaseException as error:
                    # Another branch of the task may go on, as with `gather`. After a rollback, its writes would commit.
                    async with connection.lock:
                        await connection.close()
                    if isinstance(error, Rollback):
                        raise Dead(ROLLED_BACK) from error
                    raise
        finally:
            if not connection.closed:
                self._idle.append(connection)

    async def select(self, tx: AsyncConnection[Any], request: Request) -> Any:
        async with tx.cursor(**_cursor_options()) as cursor:
            await cursor.execute(f"SELECT hookonce.{request.function}(%s)", [request.json])
            return await cursor.fetchone()

    async def execute(self, tx: AsyncConnection[Any], sql: str) -> None:
        await tx.execute(sql)

    async def close(self) -> None:
        while self._idle:
            await self._idle.pop().close()


class Worker(ThreadWorker["Connection[Any]"]):
    """Gives each task a psycopg connection, in a transaction. `lease` is how many seconds that may sit idle."""

    def __init__(self, url: str, *, consumer: str, concurrency: int = 8, lease: float = 30) -> None:
        super().__init__(consumer=consumer, concurrency=concurrency, lease=lease)
        self._settings = _settings(url)

    def _open(self) -> _Session:
        return _Session(self._settings)


class AsyncWorker(CoroutineWorker["AsyncConnection[Any]"]):
    """The same as `Worker`, for async functions."""

    def __init__(self, url: str, *, consumer: str, concurrency: int = 8, lease: float = 30) -> None:
        super().__init__(consumer=consumer, concurrency=concurrency, lease=lease)
        self._settings = _settings(url)

    def _open(self) -> _AsyncSession:
        return _AsyncSession(self._settings)
