// Where the application has OpenTelemetry, a task's spans go on with its event's trace.

import type { TaskEvent } from "./event.js";

let api: Promise<typeof import("@opentelemetry/api") | undefined> | undefined;

export async function continuing({ traceparent }: TaskEvent, work: () => unknown): Promise<unknown> {
  const found = traceparent === null ? undefined : await (api ??= import("@opentelemetry/api").catch(() => undefined));
  if (found === undefined) return work();
  return found.context.with(found.propagation.extract(found.context.active(), { traceparent }), work);
}
