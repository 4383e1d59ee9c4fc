// `node tasks.cjs KIND`: one effect for each event, through hookonce or through pg-boss. It runs until it is ended.
"use strict";

const { Pool } = require("pg");
const PgBoss = require("pg-boss");
const { Worker } = require("hookonce");
const { fromPg } = require("hookonce/pg");

const CONCURRENCY = 8;
const EFFECT = "INSERT INTO effects (event) VALUES ($1)";
const pool = new Pool({ connectionString: process.env.DATABASE_URL });

/** @typedef {{ id: string }} Body */

/** @returns {Promise<void>} */
function hookonce() {
  const worker = new Worker(fromPg(pool), { consumer: "team", concurrency: CONCURRENCY });
  worker.task("effect", (event, tx) => tx.query(EFFECT, [event.body.id]));
  return worker.run();
}

/** @type {(db: Pool | import("pg").PoolClient) => PgBoss.Db} */
const on = (db) => ({ executeSql: (text, values) => db.query(text, values) });

/** The job is completed in the transaction of its effect, as ours is.
 * @type {(boss: PgBoss, jobs: PgBoss.Job<Body>[]) => Promise<void>} */
async function once(boss, jobs) {
  for (const job of jobs) {
    const tx = await pool.connect();
    await tx.query("BEGIN");
    await tx.query(EFFECT, [job.data.id]);
    await boss.complete("effect", job.id, {}, { db: on(tx) });
    await tx.query("COMMIT");
    tx.release();
  }
}

/** As its `work` does it. A crash then repeats effects.
 * @type {(boss: PgBoss, jobs: PgBoss.Job<Body>[]) => Promise<void>} */
async function atLeastOnce(boss, jobs) {
  for (const job of jobs) await pool.query(EFFECT, [job.data.id]);
  await boss.complete("effect", jobs.map((job) => job.id));
}

/** It fetches without the pause of `work`, which would hold it to two batches a second.
 * @type {(handle: typeof once) => Promise<void>} */
async function pgBoss(handle) {
  const boss = await new PgBoss({ db: on(pool), supervise: false, schedule: false }).start();
  await boss.createQueue("effect");
  const { rows } = await pool.query("SELECT body FROM bodies");
  while (rows.length > 0) await boss.insert(rows.splice(0, 500).map((row) => ({ name: "effect", data: JSON.parse(row.body) })));
  await pool.query("ANALYZE");
  const work = async () => {
    for (let jobs; (jobs = await boss.fetch("effect", { batchSize: 100 })).length > 0; ) await handle(boss, jobs);
  };
  await Promise.all(Array.from({ length: CONCURRENCY }, work));
}

/** @type {Record<string, () => Promise<void>>} */
const KINDS = { hookonce, once: () => pgBoss(once), at_least_once: () => pgBoss(atLeastOnce) };
void KINDS[process.argv[2]]();
