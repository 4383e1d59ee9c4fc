// Checks the signature of a request to the `wake_url`.

import { createHmac, timingSafeEqual } from "node:crypto";

const TOLERANCE_SECONDS = 300;

type AnyHeaders = Pick<Headers, "get"> | Record<string, string | string[] | undefined>;

/** Whether hookonce signed these headers with this `wake_secret`, in the last five minutes. */
export function isWakeRequest(headers: AnyHeaders, secret: string): boolean {
  const header = (name: string): string =>
    String(typeof headers.get === "function" ? headers.get(name) : (headers as Record<string, unknown>)[name]);
  const [id, timestamp, signature] = ["id", "timestamp", "signature"].map((part) => header(`webhook-${part}`));
  const key = Buffer.from(secret.replace(/^whsec_/, ""), "base64");
  const expected = Buffer.from(`v1,${createHmac("sha256", key).update(`${id}.${timestamp}.`).digest("base64")}`);
  const [given, isFresh] = [Buffer.from(signature), Math.abs(Date.now() / 1000 - Number(timestamp)) <= TOLERANCE_SECONDS];
  return isFresh && given.length === expected.length && timingSafeEqual(given, expected);
}
