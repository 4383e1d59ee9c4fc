import os
from pathlib import Path
from typing import Any

from hookonce import Event, Worker
from psycopg import Connection

# The database of hookonce.toml. Until that names one, it is the private Postgres of `hookonce run`.
url = os.environ.get("DATABASE_URL") or Path(".hookonce/database-url").read_text().strip()
worker = Worker(url, consumer="app")


# Adding twice would be wrong, and it never happens. If this raises, all that it wrote is rolled back.
@worker.task("count")
def count(event: Event, tx: Connection[Any]) -> None:
    tx.execute(
        "INSERT INTO event_counts VALUES (%s, 1) ON CONFLICT (type) DO UPDATE SET total = event_counts.total + 1",
        [event.type],
    )


if __name__ == "__main__":
    worker.run()
