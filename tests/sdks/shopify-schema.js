// node shopify-schema.js BINARY SCHEMA: holds each query that hookonce sends to Shopify's published GraphQL schema.
import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";
import { promisify } from "node:util";
import { gunzipSync } from "node:zlib";
import { buildClientSchema, getVariableValues, NoDeprecatedCustomRule, parse, specifiedRules, validate } from "graphql";

const KINDS = ["orders", "products", "customers"];
const [binary, cwd] = [process.argv[2], mkdtempSync(join(tmpdir(), "hookonce-shopify-"))];
const schema = buildClientSchema(JSON.parse(gunzipSync(readFileSync(process.argv[3])).toString()).data);

/** @param {{ query: string, variables: Record<string, unknown> }} asked */
function mistakes({ query, variables }) {
  const document = parse(query);
  const given = getVariableValues(schema, document.definitions[0].variableDefinitions ?? [], variables);
  return [...validate(schema, document, [...specifiedRules, NoDeprecatedCustomRule]), ...(given.errors ?? [])].map(String);
}

const seen = new Map();
const shop = createServer(async (request, response) => {
  const asked = await json(request);
  const field = parse(asked.query).definitions[0].selectionSet.selections[0].name.value;
  seen.set(field, mistakes(asked));
  response.end(JSON.stringify({ data: { [field]: KINDS.includes(field) ? { nodes: [], pageInfo: { hasNextPage: false } } : null } }));
}).listen(0, "127.0.0.1");
const placeholder = createServer().listen(0, "127.0.0.1");
await Promise.all([shop, placeholder].map((it) => once(it, "listening")));
const config = `ingest.listen = "127.0.0.1:${placeholder.address().port}"
[sources.shopify]
provider = "shopify"
secrets = "secret"
tenants = "SELECT 'example.myshopify.com' AS id, 'token' AS token"
api = { url = "http://127.0.0.1:${shop.address().port}", objects = ${JSON.stringify(KINDS)} }`;
placeholder.close();
writeFileSync(join(cwd, "hookonce.toml"), config);
writeFileSync(join(cwd, "events.json"), JSON.stringify(KINDS.map((kind) => ({ event: `${kind}/create`, payload: { id: 1 } }))));
const run = spawn(binary, ["run"], { cwd, stdio: "ignore" });
try {
  await promisify(execFile)(binary, ["send", "shopify", "events.json"], { cwd });
  for (let tries = 0; seen.size < KINDS.length * 2 && tries < 300; tries++) await setTimeout(100);
  assert.equal(mistakes({ query: "{ orders(first: 1) { nodes { total_price } } }", variables: {} }).length, 1);
  assert.deepEqual(Object.fromEntries(seen), Object.fromEntries(KINDS.flatMap((kind) => [[kind, []], [kind.slice(0, -1), []]])));
  console.log(`valid, with nothing deprecated: ${[...seen.keys()].join(", ")}`);
} finally {
  run.kill();
  await once(run, "exit");
  shop.close();
  rmSync(cwd, { recursive: true });
}
