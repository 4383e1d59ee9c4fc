"""Workers on SQLAlchemy 2. Each task gets a session of your engine, in a transaction."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import TYPE_CHECKING, Any

from sqlalchemy import Engine, TextClause, text
from sqlalchemy.orm import Session

from . import _workers
from ._protocol import Request

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncEngine, AsyncSession

__all__ = ["AsyncWorker", "Worker"]


def _statement(request: Request) -> TextClause:
    return text(f"SELECT hookonce.{request.function}(:request)").bindparams(request=request.json)


class _Session(_workers.ThreadSession[Session]):
    def __init__(self, engine: Engine) -> None:
        super().__init__()
        self._engines = {True: engine, False: engine.execution_options(isolation_level="AUTOCOMMIT")}

    @contextmanager
    def connection(self, *, in_transaction: bool) -> Iterator[Session]:
        with Session(self._engines[in_transaction], close_resets_only=False) as session, session.begin():
            yield session

    def select(self, tx: Session, request: Request) -> Any:
        return tx.scalar(_statement(request))

    def execute(self, tx: Session, sql: str) -> None:
        tx.execute(text(sql))

    def flush(self, tx: Session) -> None:
        tx.flush()


class _AsyncSession(_workers.AsyncSession["AsyncSession"]):
    def __init__(self, engine: AsyncEngine) -> None:
        self._engines = {True: engine, False: engine.execution_options(isolation_level="AUTOCOMMIT")}

    @asynccontextmanager
    async def connection(self, *, in_transaction: bool) -> AsyncIterator[AsyncSession]:
        # It needs greenlet, which other users may lack.
        from sqlalchemy.ext.asyncio import AsyncSession

        async with AsyncSession(self._engines[in_transaction], close_resets_only=False) as session, session.begin():
            yield session

    async def select(self, tx: AsyncSession, request: Request) -> Any:
        return await tx.scalar(_statement(request))

    async def execute(self, tx: AsyncSession, sql: str) -> None:
        await tx.execute(text(sql))

    async def flush(self, tx: AsyncSession) -> None:
        await tx.flush()

    async def close(self) -> None:
        """The engine is the application's."""


class Worker(_workers.ThreadWorker[Session]):
    """The pool must be larger than `concurrency`. `lease` is how many seconds a transaction may sit idle."""

    def __init__(self, engine: Engine, *, consumer: str, concurrency: int = 8, lease: float = 30) -> None:
        super().__init__(consumer=consumer, concurrency=concurrency, lease=lease)
        self._engine = engine

    def _open(self) -> _Session:
        return _Session(self._engine)


class AsyncWorker(_workers.CoroutineWorker["AsyncSession"]):
    """The same as `Worker`, for async functions."""

    def __init__(self, engine: AsyncEngine, *, consumer: str, concurrency: int = 8, lease: float = 30) -> None:
        super().__init__(consumer=consumer, concurrency=concurrency, lease=lease)
        self._engine = engine

    def _open(self) -> _AsyncSession:
        return _AsyncSession(self._engine)
