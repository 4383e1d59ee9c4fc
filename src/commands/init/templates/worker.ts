import { readFileSync } from "node:fs";

import { Worker } from "hookonce";
import { fromPg } from "hookonce/pg";
import pg from "pg";

// The database of hookonce.toml. Until that names one, it is the private Postgres of `hookonce run`.
const connectionString = process.env.DATABASE_URL ?? readFileSync(".hookonce/database-url", "utf8").trim();
const pool = new pg.Pool({ connectionString });
const worker = new Worker(fromPg(pool), { consumer: "app" });

// Adding twice would be wrong, and it never happens. If this throws, all that it wrote is rolled back.
worker.task("count", async (event, tx) => {
  await tx.query(
    "INSERT INTO event_counts VALUES ($1, 1) ON CONFLICT (type) DO UPDATE SET total = event_counts.total + 1",
    [event.type],
  );
});

void worker.run().then(() => pool.end());
