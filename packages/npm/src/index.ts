// Run your own functions for webhooks: once, in order, inside your own transaction.
// A worker needs a driver, from hookonce/pg, hookonce/prisma or hookonce/drizzle.

export type { Driver } from "./driver.js";
export { type Call, type CallOptions, Dead, type TaskEvent, Wait } from "./event.js";
export { isWakeRequest } from "./wake.js";
export { type Task, Worker, type WorkerOptions } from "./worker.js";
