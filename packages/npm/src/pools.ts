// node-postgres reports a broken connection as an `error` event too, and one that nobody hears ends the process.

import type { Pool, PoolClient } from "pg";

const ignore = (): void => {};

/** The query that meets the broken connection fails anyway. */
export function outlastOutages(pool: Pool): void {
  pool.on("error", ignore);
  pool.on("acquire", (client: PoolClient) => client.off("error", ignore).on("error", ignore));
}
