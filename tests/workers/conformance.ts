// `node conformance.js DRIVER`: the task `effect` on each TypeScript driver, which does what its event's fields say.

import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";

import { context, propagation, trace, type TextMapPropagator } from "@opentelemetry/api";
import { AsyncLocalStorageContextManager } from "@opentelemetry/context-async-hooks";
import { Dead, type Driver, type TaskEvent, Wait, Worker } from "hookonce";
import pg from "pg";

type Row = { event: string; entity: string; pid: number; note: string };

const connectionString = process.env.DATABASE_URL;

// As an application's SDK does.
const propagator: TextMapPropagator<{ traceparent: string }> = {
  extract(active, { traceparent }) {
    const [, traceId, spanId] = traceparent.split("-");
    return trace.setSpanContext(active, { traceId, spanId, traceFlags: 1 });
  },
  inject() {},
  fields: () => [],
};
propagation.setGlobalPropagator(propagator);
context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());

function row({ id, source, type, tenant, entity, time, body }: TaskEvent): Row {
  const traceId = trace.getSpanContext(context.active())?.traceId ?? "0".repeat(32);
  const seen = [source, type, tenant, time.getTime() / 1000, String(body.big), traceId];
  return { event: id, entity: entity!, pid: process.pid, note: JSON.stringify(seen) };
}

function act(event: TaskEvent) {
  const { does } = event.fields;
  if (does === "raise") throw new RangeError("no good\0 \ud83d secret");
  if (does === "odd") throw Object.assign(new Dead(), { message: ["a", "list"] });
  if (does === "dead" || does === "stray") throw new Dead("never");
  if (does === "wait" && event.attempt === 1) throw new Wait("not yet");
  if (does === "kill") process.kill(process.pid, "SIGKILL");
  if (does === "call") {
    event.call("api", { path: ["orders", "a/b é"], json: { n: 1 } });
    event.call("api", { form: { "a b": "c&d" }, key: `key ${event.id}`, method: "PUT", headers: { "X-Own": "yes" } });
  }
}

function run<Tx>(driver: Driver<Tx>, add: (tx: Tx, row: Row) => PromiseLike<unknown>) {
  const worker = new Worker(driver, { consumer: "team", concurrency: 3, lease: Number(process.env.LEASE ?? 30) });
  worker.task("effect", async (event, tx) => {
    const { n, sql, times, does } = event.fields;
    await add(tx, row(event));
    await driver.execute(`UPDATE counters SET total = total + ${Number(n)} WHERE entity = '${event.entity}'`, tx);
    if (sql && event.attempt <= times) {
      await driver.execute(sql, tx).catch((error) => (does === "swallow" ? undefined : Promise.reject(error)));
    }
    // A branch that goes on after its task has failed, as with `Promise.all`.
    if (does === "stray") void sleep(500).then(() => add(tx, row(event))).catch(() => console.log("the stray write was refused"));
    if (does === "hang") await new Promise(() => {});
    if (does === "stop" && process.kill(process.pid, "SIGTERM")) await once(process, "SIGTERM");
    act(event);
  });
  return worker.run();
}

const pool = new pg.Pool({ connectionString });
if (process.argv[2] === "pg") {
  const { fromPg } = await import("hookonce/pg");
  const insert = "INSERT INTO effects (event, entity, pid, note) VALUES ($1, $2, $3, $4)";
  await run(fromPg(pool), (tx, it) => tx.query(insert, Object.values(it)));
} else if (process.argv[2] === "drizzle") {
  const { fromDrizzle } = await import("hookonce/drizzle");
  const { drizzle } = await import("drizzle-orm/node-postgres");
  const { integer, pgTable, text } = await import("drizzle-orm/pg-core");
  const effects = pgTable("effects", { event: text(), entity: text(), pid: integer(), note: text() });
  await run(fromDrizzle(drizzle(pool)), (tx, it) => tx.insert(effects).values(it));
} else {
  const { fromPrisma } = await import("hookonce/prisma");
  const { PrismaPg } = await import("@prisma/adapter-pg");
  const { PrismaClient } = await import("./generated/client.js");
  const prisma = new PrismaClient({ adapter: new PrismaPg({ connectionString }) });
  await run(fromPrisma(prisma), (tx, data) => tx.effect.create({ data }));
  await prisma.$disconnect();
}
await pool.end();
