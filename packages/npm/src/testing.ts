// For your own tests, which call a task as a plain function, with their own database and no hookonce.

import { randomUUID } from "node:crypto";

import { eventOf, type Facts, type TaskEvent } from "./event.js";

/** An event with what you give it, such as `body` or `fields`. Afterwards, its `calls` has the task's calls. */
export function makeEvent(given: Partial<Facts> = {}): TaskEvent {
  const madeUp = { id: `evt_${randomUUID()}`, source: "test", type: "test", time: new Date(), fields: {}, headers: {}, attempt: 1 };
  return eventOf({ ...madeUp, entity: null, tenant: null, body: null, traceparent: null, ...given });
}
