// What a task is given, and what it may throw. Nothing here touches a database.

/** Roll back, and make the event a dead letter at once. */
export class Dead extends Error {
  override name = "Dead";
}

/** Roll back, let the entity's later events pass, and try again later. */
export class Wait extends Error {
  override name = "Wait";
}

export interface CallOptions {
  /** Segments that are added to the destination's URL, such as `["orders", id]`. */
  path?: (string | number)[];
  json?: unknown;
  form?: Record<string, string | number>;
  /** The idempotency key. Default: one that is made from the event, or from its `once_per` values. */
  key?: string;
  method?: "POST" | "PUT" | "PATCH" | "DELETE";
  headers?: Record<string, string>;
}

/** An outbound request, as `event.call` noted it. */
export interface Call {
  to: string;
  method: string;
  path: string[];
  body: string;
  headers: Record<string, string>;
  key: string | null;
}

// A payload has the shape that its provider gives it. A task may name that, as in `TaskEvent<Stripe.Event>`.
// eslint-disable-next-line @typescript-eslint/no-explicit-any
export type Payload = any;

/** A verified event that this handler has not applied before. An integer that is too large for a number is a string. */
export interface TaskEvent<Body = Payload, Fields = Record<string, Payload>> {
  readonly id: string;
  readonly source: string;
  readonly type: string;
  readonly entity: string | null;
  readonly time: Date;
  /** Whose event it is. For a source with no `tenants`, the shop or connected account. */
  readonly tenant: string | null;
  readonly fields: Fields;
  readonly body: Body;
  readonly headers: Record<string, string>;
  readonly attempt: number;
  readonly traceparent: string | null;
  readonly calls: Call[];
  /** Has hookonce call one of the consumer's destinations after the commit, with an idempotency key. */
  call(to: string, options?: CallOptions): void;
}

export type Facts = Omit<TaskEvent, "call" | "calls">;

export function eventOf(facts: Facts): TaskEvent {
  const calls: Call[] = [];
  return { ...facts, calls, call: (to, options = {}) => void calls.push(callOf(to, options)) };
}

function callOf(to: string, { path = [], json, form, key, method = "POST", headers }: CallOptions): Call {
  if (form !== undefined && json !== undefined) throw new TypeError("a call has json or a form, and not both");
  const own = Object.fromEntries(Object.entries(headers ?? {}).map(([name, value]) => [name.toLowerCase(), value]));
  let body = JSON.stringify(json ?? {});
  if (form !== undefined) {
    body = new URLSearchParams(Object.entries(form).map(([name, value]): [string, string] => [name, String(value)])).toString();
    own["content-type"] ??= "application/x-www-form-urlencoded";
  }
  return { to, method, path: path.map((segment) => String(segment ?? "")), body, headers: own, key: key ?? null };
}
