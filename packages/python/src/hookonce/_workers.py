"""A task's transaction, in threads and in coroutines. A driver gives the connections."""

import asyncio
import inspect
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from typing import Any, Generic, TypeVar

from . import _protocol as protocol
from ._event import Event
from ._loop import Attempt, Loop, Session
from ._protocol import Request
from ._tracing import continuing

Tx = TypeVar("Tx")
Result = TypeVar("Result")


class ThreadSession(Session, Generic[Tx]):
    """All that touches the database runs in its own threads, of which there are as many as were ever busy at once."""

    def __init__(self) -> None:
        self._threads: list[ThreadPoolExecutor] = []

    @abstractmethod
    def connection(self, *, in_transaction: bool) -> AbstractContextManager[Tx]:
        """Commits at the end. Without a transaction, each statement commits by itself."""

    @abstractmethod
    def select(self, tx: Tx, request: Request) -> Any: ...

    @abstractmethod
    def execute(self, tx: Tx, sql: str) -> None: ...

    def flush(self, tx: Tx) -> None:
        """Writes what an ORM has kept back."""

    def disconnect(self) -> None:
        """Closes the connections that are not the application's."""

    async def ask(self, request: Request, *, read_committed: bool = False) -> str:
        def ask() -> str:
            with self.connection(in_transaction=read_committed) as tx:
                if read_committed:
                    self.execute(tx, protocol.READ_COMMITTED)
                return str(self.select(tx, request))

        return await self._in_a_thread(ask)

    async def attempt(self, attempt: Attempt) -> None:
        await self._in_a_thread(lambda: self._transact(attempt))

    def _transact(self, attempt: Attempt) -> None:
        with self.connection(in_transaction=True) as tx:
            answer = self.select(tx, protocol.complete(attempt.task))
            attempt.has_begun = True
            if answer is None:
                return
            event = protocol.read_event(answer)
            with continuing(event):
                # A future cannot carry StopIteration, and would never end.
                try:
                    result = attempt.function(event, tx)
                except StopIteration as error:
                    raise RuntimeError("the task raised StopIteration") from error
                if inspect.isawaitable(result) or inspect.isgenerator(result):
                    raise TypeError("the task returned work that is not done; an async function needs an AsyncWorker")
                self.flush(tx)
            self.select(tx, protocol.finish(attempt.task, event))

    async def close(self) -> None:
        await self._in_a_thread(self.disconnect)
        while self._threads:
            self._threads.pop().shutdown()

    async def _in_a_thread(self, work: Callable[[], Result]) -> Result:
        thread = self._threads.pop() if self._threads else ThreadPoolExecutor(1, thread_name_prefix="hookonce")
        future = thread.submit(work)
        try:
            return await asyncio.wrap_future(future)
        finally:
            # One that hangs cannot be ended, so it is left behind.
            if future.done():
                self._threads.append(thread)


class AsyncSession(Session, Generic[Tx]):
    @abstractmethod
    def connection(self, *, in_transaction: bool) -> AbstractAsyncContextManager[Tx]: ...

    @abstractmethod
    async def select(self, tx: Tx, request: Request) -> Any: ...

    @abstractmethod
    async def execute(self, tx: Tx, sql: str) -> None: ...

    async def flush(self, tx: Tx) -> None:
        """Writes what an ORM has kept back."""

    async def ask(self, request: Request, *, read_committed: bool = False) -> str:
        async with self.connection(in_transaction=read_committed) as tx:
            if read_committed:
                await self.execute(tx, protocol.READ_COMMITTED)
            return str(await self.select(tx, request))

    async def attempt(self, attempt: Attempt) -> None:
        async with self.connection(in_transaction=True) as tx:
            answer = await self.select(tx, protocol.complete(attempt.task))
            attempt.has_begun = True
            if answer is None:
                return
            event = protocol.read_event(answer)
            with continuing(event):
                await attempt.function(event, tx)
                await self.flush(tx)
            await self.select(tx, protocol.finish(attempt.task, event))


class ThreadWorker(Loop, ABC, Generic[Tx]):
    def task(self, name: str) -> Callable[[Callable[[Event, Tx], Result]], Callable[[Event, Tx], Result]]:
        """Makes a function the task of this name. It stays a plain function, which a test can call."""

        def add(function: Callable[[Event, Tx], Result]) -> Callable[[Event, Tx], Result]:
            self._add(name, self._blocking(function))
            return function

        return add

    def run(self) -> None:
        """Runs tasks until SIGTERM, Ctrl-C or `stop`. It outlasts outages of the database."""
        asyncio.run(self._run())

    def drain(self) -> int:
        """Runs tasks until none is due, and gives how many attempts it made."""
        return asyncio.run(self._work(until_drained=True))

    def _blocking(self, function: Callable[..., Any]) -> Callable[..., Any]:
        if inspect.iscoroutinefunction(function):
            raise TypeError(f"{function.__name__} is async, which needs an AsyncWorker")
        return function


class CoroutineWorker(Loop, ABC, Generic[Tx]):
    def task(
        self, name: str
    ) -> Callable[[Callable[[Event, Tx], Awaitable[Result]]], Callable[[Event, Tx], Awaitable[Result]]]:
        """Makes an async function the task of this name. It stays a plain function, which a test can call."""

        def add(function: Callable[[Event, Tx], Awaitable[Result]]) -> Callable[[Event, Tx], Awaitable[Result]]:
            self._add(name, function)
            return function

        return add

    async def run(self) -> None:
        """Runs tasks until SIGTERM, Ctrl-C or `stop`. It outlasts outages of the database."""
        await self._run()

    async def drain(self) -> int:
        """Runs tasks until none is due, and gives how many attempts it made."""
        return await self._work(until_drained=True)
