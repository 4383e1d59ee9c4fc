"""`python conformance.py DRIVER`: the task `effect` on each Python driver, which does what its event's fields say."""

import asyncio
import json
import os
import signal
import sys
import threading
from contextlib import nullcontext, suppress

import hookonce
import psycopg
from opentelemetry import trace

URL = os.environ["DATABASE_URL"]
OPTIONS = {"consumer": "team", "concurrency": 3, "lease": float(os.environ.get("LEASE", "30"))}
INSERT = "INSERT INTO effects (event, entity, pid, note) VALUES (%(event)s, %(entity)s, %(pid)s, %(note)s)"


def row(event):
    trace_id = trace.get_current_span().get_span_context().trace_id
    seen = [
        event.source,
        event.type,
        event.tenant,
        int(event.time.timestamp()),
        str(event.body.get("big")),
        f"{trace_id:032x}",
    ]
    return {"event": event.id, "entity": event.entity, "pid": os.getpid(), "note": json.dumps(seen)}


def statements(event):
    yield f"UPDATE counters SET total = total + {event.fields['n']:d} WHERE entity = '{event.entity}'"
    if event.fields["sql"] and event.attempt <= event.fields["times"]:
        yield event.fields["sql"]


def forgiving(event):
    return suppress(Exception) if event.fields["does"] == "swallow" else nullcontext()


def act(event):
    match event.fields["does"]:
        case "raise":
            raise ValueError("no good\0 \ud83d secret")
        case "odd":
            raise psycopg.Rollback()
        case "hang":
            threading.Event().wait()
        case "dead" | "stray":
            raise hookonce.Dead("never")
        case "wait" if event.attempt == 1:
            raise hookonce.Wait("not yet")
        case "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        case "call":
            event.call("api", ["orders", "a/b é"], json={"n": 1})
            event.call("api", form={"a b": "c&d"}, key=f"key {event.id}", method="PUT", headers={"X-Own": "yes"})


def register(worker, add, execute):
    @worker.task("effect")
    def effect(event, tx):
        add(tx, row(event))
        for sql in statements(event):
            with forgiving(event):
                execute(tx, sql)
        act(event)

    return worker


def register_async(worker, add, execute):
    strays = []

    async def stray(tx):
        """A branch that goes on after its task has failed, as with `gather`."""
        await asyncio.sleep(0.5)
        try:
            await execute(tx, "UPDATE counters SET total = 1000")
        except Exception:
            print("the stray write was refused", flush=True)

    @worker.task("effect")
    async def effect(event, tx):
        await add(tx, row(event))
        for sql in statements(event):
            with forgiving(event):
                await execute(tx, sql)
        if event.fields["does"] == "stray":
            strays.append(asyncio.create_task(stray(tx)))
        if event.fields["does"] == "hang":
            await asyncio.Event().wait()
        act(event)

    return worker


def on_psycopg(kind, register):
    return register(kind(URL, **OPTIONS), lambda tx, it: tx.execute(INSERT, it), lambda tx, sql: tx.execute(sql))


def on_django(is_async):
    import django
    from asgiref.sync import sync_to_async
    from django.conf import settings
    from django.db import connection, models
    from psycopg.conninfo import conninfo_to_dict

    url = conninfo_to_dict(URL)
    database = {"ENGINE": "django.db.backends.postgresql", "NAME": url.pop("dbname"), "OPTIONS": url}
    settings.configure(DATABASES={"default": database})
    django.setup()
    from hookonce.django import Worker

    class Effect(models.Model):
        event, entity, note = models.TextField(), models.TextField(), models.TextField()
        pid = models.IntegerField()

        class Meta:
            app_label, db_table = "shop", "effects"

    def execute(_, sql):
        connection.cursor().execute(sql)

    if is_async:
        return register_async(Worker(**OPTIONS), lambda _, it: Effect.objects.acreate(**it), sync_to_async(execute))
    return register(Worker(**OPTIONS), lambda _, it: Effect.objects.create(**it), execute)


def on_sqlalchemy(is_async):
    from hookonce.sqlalchemy import AsyncWorker, Worker
    from sqlalchemy import create_engine, text
    from sqlalchemy.ext.asyncio import create_async_engine
    from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

    class Base(DeclarativeBase):
        pass

    class Effect(Base):
        __tablename__ = "effects"
        id: Mapped[int] = mapped_column(primary_key=True)
        event: Mapped[str]
        entity: Mapped[str]
        pid: Mapped[int]
        note: Mapped[str]

    async def add(tx, it):
        tx.add(Effect(**it))

    def execute(tx, sql):
        return tx.execute(text(sql))

    if is_async:
        engine = create_async_engine(URL.replace("postgres:", "postgresql+asyncpg:", 1))
        return register_async(AsyncWorker(engine, **OPTIONS), add, execute)
    engine = create_engine(URL.replace("postgres:", "postgresql+psycopg:", 1))
    return register(Worker(engine, **OPTIONS), lambda tx, it: tx.add(Effect(**it)), execute)


DRIVERS = {
    "psycopg": lambda: on_psycopg(hookonce.Worker, register),
    "psycopg_async": lambda: on_psycopg(hookonce.AsyncWorker, register_async),
    "django": lambda: on_django(is_async=False),
    "django_async": lambda: on_django(is_async=True),
    "sqlalchemy": lambda: on_sqlalchemy(is_async=False),
    "sqlalchemy_async": lambda: on_sqlalchemy(is_async=True),
}

if running := DRIVERS[sys.argv[1]]().run():
    asyncio.run(running)
