// node main.js BINARY: holds a running hookonce to the providers' own SDKs, with the right secret and with a wrong one.
import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { promisify } from "node:util";
import { sign, verify } from "./providers.js";

// Each is text, hex and base64 at once.
const [SECRET, WRONG] = ["c0ffee00", "0badf00d"].map((it) => it.repeat(8));
const PUBLIC_URL = "https://hooks.example.com";
const [binary, cwd] = [process.argv[2], mkdtempSync(join(tmpdir(), "hookonce-sdks-"))];
const names = [...Object.keys(sign), ...Object.keys(verify)].sort();
const hookonce = async (...words) => (await promisify(execFile)(binary, words, { cwd })).stdout;

async function listen(answer) {
  const server = createServer(answer).listen(0, "127.0.0.1");
  await once(server, "listening");
  return [server, `127.0.0.1:${server.address().port}`];
}

const [placeholder, ingest] = await listen();
placeholder.close();
const config = `ingest = { listen = "${ingest}", public_url = "${PUBLIC_URL}" }
${names.map((name) => `sources.${name} = { provider = "${name}", secrets = "${SECRET}" }`).join("\n")}
[consumers.app]
migrations = "."
handlers.note = { source = ${JSON.stringify(names)}, fields = { source = "@source" }, sql = "INSERT INTO seen VALUES (:source)" }`;
writeFileSync(join(cwd, "hookonce.toml"), config);
writeFileSync(join(cwd, "001_seen.sql"), "CREATE TABLE seen (source text)");
const run = spawn(binary, ["run"], { cwd, stdio: "ignore" });

// Passes a request on to ingest only if the SDK takes it, and with no other secret.
const [relay, relayAddress] = await listen(async (request, response) => {
  const { pathname, searchParams: query } = new URL(request.url, PUBLIC_URL);
  const given = { body: await text(request), headers: request.headers, query };
  const takes = (secret) => Promise.resolve().then(() => verify[pathname.split("/")[2]](secret, given)).then((it) => it !== false, () => false);
  const pass = () => fetch(`http://${ingest}${request.url}`, { method: "POST", ...given }).then((it) => it.status, () => 503);
  response.writeHead((await takes(SECRET)) && !(await takes(WRONG)) ? await pass() : 401).end();
});

try {
  // These come first, as `send` waits for `run` to start.
  for (const name of Object.keys(verify)) {
    await hookonce("send", name, "--url", `http://${relayAddress}`);
    console.log(`${name}: its SDK verified what hookonce signed`);
  }
  for (const [name, request] of Object.entries(sign)) {
    const post = async (secret) =>
      (await fetch(`http://${ingest}/in/${name}`, { method: "POST", ...(await request(secret, `${PUBLIC_URL}/in/${name}`)) })).status;
    assert.deepEqual([await post(WRONG), await post(SECRET)], [401, 200], name);
    console.log(`${name}: hookonce verified what its SDK signed`);
  }
  await hookonce("status", "--wait");
  const rows = JSON.parse(await hookonce("sql", "--json", "TABLE seen"));
  assert.deepEqual(rows.map((it) => it.source).sort(), names);
  console.log(`Each of the ${names.length} providers gave one row.`);
} finally {
  relay.close();
  run.kill();
  await once(run, "exit");
  rmSync(cwd, { recursive: true });
}
