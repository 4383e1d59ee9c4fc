// A driver on node-postgres. Each task gets a client of your pool, in a transaction.

import type { Pool, PoolClient, QueryResult } from "pg";

import type { Driver } from "./driver.js";
import { outlastOutages } from "./pools.js";

type Answer = QueryResult<{ answer: string | null }>;

export function fromPg(pool: Pool): Driver<PoolClient> {
  outlastOutages(pool);
  // BEGIN goes with the worker's first statement and COMMIT with its last, which saves two round trips of five.
  const [unbegun, committed] = [new WeakSet<PoolClient>(), new WeakSet<PoolClient>()];
  const begin = async (tx: PoolClient, sql: string): Promise<Answer> => ((await tx.query(`BEGIN; ${sql}`)) as unknown as Answer[])[1];
  return {
    async select(name, request, tx) {
      const sql = (argument: string): string => `SELECT hookonce.${name}(${argument}) AS answer`;
      const asking: Promise<Answer> =
        tx && unbegun.delete(tx) ? begin(tx, sql(tx.escapeLiteral(request))) : (tx ?? pool).query(sql("$1"), [request]);
      return (await asking).rows[0].answer;
    },
    async selectAndCommit(name, request, tx) {
      await tx.query(`SELECT hookonce.${name}(${tx.escapeLiteral(request)}); COMMIT`);
      committed.add(tx);
    },
    execute: (sql, tx) => (unbegun.delete(tx) ? begin(tx, sql) : tx.query(sql)),
    async transaction(work) {
      const client = await pool.connect();
      let isBroken = false;
      try {
        unbegun.add(client);
        const result = await work(client);
        if (!committed.delete(client)) await client.query("COMMIT");
        return result;
      } catch (error) {
        await client.query("ROLLBACK").catch(() => (isBroken = true));
        throw error;
      } finally {
        client.release(isBroken);
      }
    },
  };
}
