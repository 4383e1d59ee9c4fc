// A driver on Drizzle, over node-postgres. Each task gets a transaction of your database.

import { sql } from "drizzle-orm";
import type { Pool } from "pg";

import type { Driver } from "./driver.js";
import { outlastOutages } from "./pools.js";

interface Queries {
  // Drizzle's types for `import` and for `require` do not fit each other.
  execute(query: never): PromiseLike<unknown>;
}

interface Database<Tx> extends Queries {
  transaction<Result>(work: (tx: Tx) => Promise<Result>): Promise<Result>;
  $client?: unknown;
}

type Rows = { answer: string | null }[];

export function fromDrizzle<Tx extends Queries>(db: Database<Tx>): Driver<Tx> {
  const client = db.$client as Partial<Pool> | undefined;
  if (client?.totalCount !== undefined) outlastOutages(client as Pool);
  // The tasks would share its one transaction.
  else if (client?.on !== undefined) throw new TypeError("give Drizzle a pg.Pool, and not a single pg.Client");
  return {
    async select(name, request, tx) {
      const query = sql`SELECT hookonce.${sql.raw(name)}(${request}) AS answer`;
      const result = (await (tx ?? db).execute(query as never)) as { rows: Rows };
      return result.rows[0].answer;
    },
    execute: async (text, tx) => tx.execute(sql.raw(text) as never),
    transaction: (work) => db.transaction(work),
  };
}
