"""`python tasks.py KIND`: one effect for each event, through hookonce or procrastinate. It runs until it is ended."""

import asyncio
import json
import os
import sys
from typing import Any

import hookonce
import procrastinate
from psycopg import AsyncConnection, Connection
from psycopg_pool import AsyncConnectionPool

CONCURRENCY = 8
EFFECT = "INSERT INTO effects (event) VALUES (%s)"
URL = os.environ["DATABASE_URL"]


def in_threads() -> None:
    worker = hookonce.Worker(URL, consumer="team", concurrency=CONCURRENCY)

    @worker.task("effect")
    def effect(event: hookonce.Event, tx: Connection[Any]) -> None:
        tx.execute(EFFECT, [event.body["id"]])

    worker.run()


async def in_coroutines() -> None:
    worker = hookonce.AsyncWorker(URL, consumer="team", concurrency=CONCURRENCY)

    @worker.task("effect")
    async def effect(event: hookonce.Event, tx: AsyncConnection[Any]) -> None:
        await tx.execute(EFFECT, [event.body["id"]])

    await worker.run()


async def in_procrastinate() -> None:
    """With no locks, and the effect apart from the job's end, so it keeps no order and a crash repeats effects."""
    app = procrastinate.App(connector=procrastinate.PsycopgConnector(conninfo=URL, max_size=CONCURRENCY + 2))
    pool = AsyncConnectionPool(URL, min_size=CONCURRENCY + 1, kwargs={"autocommit": True}, open=False)

    @app.task(name="effect")
    async def effect(body: Any) -> None:
        async with pool.connection() as connection:
            await connection.execute(EFFECT, [body["id"]])

    async with app.open_async(), pool, pool.connection() as connection:
        await app.schema_manager.apply_schema_async()
        rows = await (await connection.execute("SELECT body FROM bodies")).fetchall()
        await effect.batch_defer_async(*({"body": json.loads(body)} for (body,) in rows))
        await connection.execute("ANALYZE")
        await app.run_worker_async(concurrency=CONCURRENCY)


if sys.argv[1] == "threads":
    in_threads()
else:
    asyncio.run(in_coroutines() if sys.argv[1] == "coroutines" else in_procrastinate())
