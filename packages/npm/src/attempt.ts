// One task in one transaction, and the report if it fails.

import { setTimeout as sleep } from "node:timers/promises";

import type { Driver } from "./driver.js";
import type { TaskEvent } from "./event.js";
import { lending } from "./lending.js";
import { type Claimed, CONNECTION_LOST, describe, readEvent, sqlstate, TRANSACTION_ABORTED } from "./protocol.js";
import { continuing } from "./tracing.js";

const REPORT_EVERY_MS = 250;

export type Task<Tx, Event = TaskEvent> = (event: Event, tx: Tx) => unknown;

/** Gives the request for `hookonce.fail`, if it failed. Once `lost` resolves, the task is no longer waited for. */
export async function attempt<Tx>(driver: Driver<Tx>, claimed: Claimed, task: Task<Tx>, lost: Promise<void>): Promise<Failure | undefined> {
  const { id, lease } = claimed;
  let own: { error: unknown; code: string | undefined } | undefined;
  try {
    await driver.transaction(async (tx) => {
      const answer = await driver.select("complete", JSON.stringify({ id, lease, guard: true }), tx);
      if (answer === null) return;
      try {
        const event = readEvent(answer);
        const giveUp = lost.then(() => Promise.reject(new Error("the task outlasted its lease")));
        await lending(tx, (lent) => Promise.race([continuing(event, () => task(event, lent)), giveUp]));
        const finish = JSON.stringify({ id, calls: event.calls });
        // Postgres logs the text of a statement that fails, and a call has a body.
        await ((event.calls.length === 0 && driver.selectAndCommit?.("finish", finish, tx)) || driver.select("finish", finish, tx));
      } catch (error) {
        own = { error, code: (await isConnected(driver, tx)) ? sqlstate(error) : CONNECTION_LOST };
        throw error;
      }
    }, lost);
    return undefined;
  } catch (error) {
    // A rollback that fails would hide the task's own error.
    const cause = own ?? { error, code: sqlstate(error) ?? CONNECTION_LOST };
    return { id, lease, sqlstate: cause.code, ...describe(cause.error) };
  }
}

type Failure = ReturnType<typeof describe> & { id: string; lease: string; sqlstate: string | undefined };
export type Ending = Failure | { id: string; lease: string; kind: "unbegun" };

/** A broken socket looks the same whether it led to Postgres or to some API, so Postgres is asked. */
async function isConnected<Tx>(driver: Driver<Tx>, tx: Tx): Promise<boolean> {
  return driver.execute("SELECT 1", tx).then(
    () => true,
    (error) => sqlstate(error) === TRANSACTION_ABORTED,
  );
}

/** Outlasts an outage while `goOn` holds. Says what has become of the task. */
export async function report<Tx>(driver: Driver<Tx>, failure: Ending, goOn: () => boolean): Promise<string> {
  for (;;) {
    try {
      const state = await driver.select("fail", JSON.stringify(failure));
      return state === "lost" ? "no longer this worker's" : `now ${state}`;
    } catch {
      if (!goOn()) return "left until its lease ends";
      await sleep(REPORT_EVERY_MS);
    }
  }
}
