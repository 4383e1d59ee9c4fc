// The answers of hookonce's SQL functions, which hold all the rules, and the errors that they are told of. Nothing here
// touches a database.

import { Dead, eventOf, type TaskEvent, Wait } from "./event.js";

export const CONNECTION_LOST = "08006";
export const TRANSACTION_ABORTED = "25P02";
export const NEEDS_READ_COMMITTED = "HK012";

export interface Claimed {
  id: string;
  lease: string;
  name: string;
  event_id: string;
  alone: boolean;
  /** The task of its entity that must be done first. It comes earlier in the same claim. */
  follows?: string | null;
}

export interface Claim {
  tasks: Claimed[];
  /** More may be due than was looked at. */
  more: boolean;
  /** The leases of those that were overdue, and have been taken back. */
  lost: string[];
}

/** Each list is of one entity, and runs in its order. */
export function linesOf(tasks: Claimed[]): Claimed[][] {
  const byTask = new Map<unknown, Claimed[]>();
  for (const claimed of tasks) {
    const line = byTask.get(claimed.follows) ?? [];
    line.push(claimed);
    byTask.set(claimed.id, line);
  }
  return [...new Set(byTask.values())];
}

interface Completed {
  attempt: number;
  traceparent: string | null;
  fields: Record<string, unknown>;
  event: Record<"id" | "source" | "type" | "time", string> & {
    subject?: string;
    account?: string;
    tenant?: string;
    headers: Record<string, string>;
    data?: unknown;
  };
}

export function readEvent(answer: string): TaskEvent {
  const { attempt, traceparent, fields, event } = JSON.parse(quoteLargeIntegers(answer)) as Completed;
  const { id, source, type, headers } = event;
  const [entity, tenant, time] = [event.subject ?? null, event.tenant ?? event.account ?? null, new Date(event.time)];
  return eventOf({ id, source, type, entity, time, tenant, fields, body: event.data ?? null, headers, attempt, traceparent });
}

/** JSON.parse would round them, and Shopify's IDs are that large. */
function quoteLargeIntegers(json: string): string {
  if (!/[:,[]\s*-?\d{16}/.test(json)) return json;
  let isInString = false;
  return json.replace(/\\.|"|-?\d[\d.eE+-]*/g, (token) => {
    if (token === '"') isInString = !isInString;
    return !isInString && /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token)) ? `"${token}"` : token;
  });
}

export function describe(error: unknown): Record<"kind" | "type" | "message" | "traceback", string> {
  const { name, message, stack, cause } = error instanceof Error ? error : new Error(text(error));
  // Drizzle's own message only quotes the query.
  const because = cause instanceof Error ? `${text(cause.message)}, in: ` : "";
  return {
    kind: error instanceof Dead ? "dead" : error instanceof Wait ? "wait" : "error",
    type: storable(text(name)),
    message: storable((because + text(message).trim()).slice(0, 2000)),
    traceback: storable(text(stack ?? "").slice(-16000)),
  };
}

/** Anything can be thrown, and an error's members can be anything. */
function text(value: unknown): string {
  try {
    return String(value);
  } catch {
    return "(a value that has no text)";
  }
}

/** Why a claim failed. */
export function explain(error: unknown): string {
  const isMissing = ["3F000", "42883"].includes(sqlstate(error) ?? "");
  return isMissing ? "hookonce has not started on this database; is it the one in hookonce.toml?" : describe(error).message || String(error);
}

/** Postgres takes neither a NUL nor half of a surrogate pair. */
function storable(text: string): string {
  return Buffer.from(text).toString().replaceAll("\0", "?");
}

/** That of the driver's own error, however an ORM or the task has wrapped it. */
export function sqlstate(error: unknown, depth = 0): string | undefined {
  if (typeof error !== "object" || error === null || depth > 8) return undefined;
  const { originalCode, code, cause, meta, driverAdapterError } = error as Record<string, unknown>;
  // Prisma's name for a deadlock or a serialization failure.
  if (code === "P2034") return "40001";
  // Node's codes begin with E, and Prisma's with P1 to P6.
  const own = [originalCode, code].find((it): it is string => typeof it === "string" && /^(?!E|P[1-6])[0-9A-Z]{5}$/.test(it));
  return own ?? sqlstate(cause ?? meta ?? driverAdapterError, depth + 1);
}
