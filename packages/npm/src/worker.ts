// The loop of a worker: claim as many tasks as there is room for, and run them.

import { attempt, type Ending, report, type Task } from "./attempt.js";
import type { Driver } from "./driver.js";
import type { TaskEvent } from "./event.js";
import { type Claim, type Claimed, explain, linesOf, NEEDS_READ_COMMITTED, sqlstate } from "./protocol.js";
import { type Run, Slots } from "./slots.js";

export type { Task };

// An idle worker looks less and less often.
const LOOK_AFTER_MIN_MS = 10;
const LOOK_AFTER_MAX_MS = 250;
const PAUSE_AFTER_OUTAGE_MS = 1000;
// A line that is older has turned slow, and the rest of it is given back. The shortest lease is a second.
const LINE_MAX_MS = 500;
const SIGNALS = ["SIGTERM", "SIGINT"] as const;

export interface WorkerOptions {
  /** Its name in hookonce.toml. */
  consumer: string;
  /** The most tasks at once. The pool must allow one connection more. Default: 8. */
  concurrency?: number;
  /** How many seconds a task's transaction may sit idle, and how soon a killed worker's tasks run again. Default: 30. */
  lease?: number;
  /** Default: `console.warn`. */
  warn?: (message: string) => void;
}

export class Worker<Tx> {
  private readonly options: Required<WorkerOptions>;
  private readonly tasks = new Map<string, Task<Tx>>();
  private isStopping = false;
  private needsReadCommitted = false;

  constructor(
    private readonly driver: Driver<Tx>,
    { consumer, concurrency = 8, lease = 30, warn = (message) => console.warn(`hookonce: ${message}`) }: WorkerOptions,
  ) {
    if (!Number.isInteger(concurrency) || concurrency < 1) throw new RangeError("concurrency must be 1 or more");
    if (!(lease >= 1 && lease <= 86400)) throw new RangeError("lease is in seconds, between 1 and 86400");
    this.options = { consumer, concurrency, lease, warn };
  }

  /** Makes a function the task of this name, and gives it back, so that a test can call it. */
  task<Event extends TaskEvent<unknown, unknown> = TaskEvent>(name: string, task: Task<Tx, Event>): Task<Tx, Event> {
    if (this.tasks.has(name)) throw new Error(`the task "${name}" has a function already`);
    this.tasks.set(name, task as Task<Tx, unknown>);
    return task;
  }

  /** Runs tasks until SIGTERM, Ctrl-C or `stop`. It outlasts outages of the database. A second signal ends the process. */
  async run(): Promise<void> {
    const forget = (): void => SIGNALS.forEach((signal) => process.off(signal, stop));
    const stop = (): void => {
      forget();
      this.stop();
    };
    SIGNALS.forEach((signal) => process.on(signal, stop));
    // `hookonce drill` sets this.
    await this.work(process.env.HOOKONCE_DRAIN === "1").finally(forget);
  }

  /** Runs tasks until none is due, and gives how many attempts it made. */
  drain(): Promise<number> {
    return this.work(true);
  }

  /** Takes no more tasks. `run` and `drain` end once those under way have. */
  stop(): void {
    this.isStopping = true;
  }

  private async work(untilDrained: boolean): Promise<number> {
    if (this.tasks.size === 0) throw new Error('the worker has no task; add one with worker.task("name", …)');
    const slots = new Slots(this.options.concurrency);
    let [count, busyAt, trouble] = [0, Date.now(), ""];
    try {
      // After a stop it still asks about overdue tasks, or one that hangs would keep the process up.
      while (!this.isStopping || slots.size > 0) {
        const [before, room, overdue] = [slots.size, this.isStopping ? { count: 0, followers: 0 } : slots.room(), slots.olderThan(this.options.lease * 1000)];
        let pause = Math.min(Math.max((Date.now() - busyAt) / 20, LOOK_AFTER_MIN_MS), LOOK_AFTER_MAX_MS);
        let claim: Claim = { tasks: [], more: false, lost: [] };
        try {
          if (room.count > 0 || overdue.length > 0) claim = await this.claim({ ...room, running: before, overdue });
          trouble = "";
        } catch (error) {
          if (untilDrained) throw error;
          const message = explain(error);
          if (message !== trouble) this.options.warn(`cannot take tasks, and will try again: ${message}`);
          [trouble, pause] = [message, PAUSE_AFTER_OUTAGE_MS];
        }
        for (const hung of overdue.filter((it) => claim.lost.includes(it.lease))) {
          this.options.warn(`gave up on the task ${hung.name} for ${hung.event_id}, which has outlasted its lease`);
          slots.giveUp(hung);
        }
        // A task that ended during the claim may have made another due.
        const mayBeMore = claim.more || slots.size < before;
        const until = performance.now() + LINE_MAX_MS;
        const run: Run = async (claimed, lost, next) => {
          [count, busyAt] = [count + 1, Date.now()];
          const goesOn = (await this.attempt(claimed, lost)) && !this.isStopping && performance.now() < until;
          if (next && !goesOn) await this.report({ id: next.id, lease: next.lease, kind: "unbegun" });
          return goesOn;
        };
        for (const line of linesOf(claim.tasks)) slots.add(line, run);
        if (mayBeMore) continue;
        if ((untilDrained || this.isStopping) && slots.size === 0) break;
        await slots.pause(pause);
      }
    } finally {
      await slots.allEnded();
    }
    return count;
  }

  private async claim(wanted: { count: number; followers: number; running: number; overdue: Claimed[] }): Promise<Claim> {
    const { consumer, lease } = this.options;
    const request = JSON.stringify({ protocol: 1, consumer, tasks: [...this.tasks.keys()], lease_seconds: lease, ...wanted });
    const inTransaction = async (tx: Tx): Promise<string | null> => {
      await this.driver.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED", tx);
      return this.driver.select("claim", request, tx);
    };
    try {
      const answer = await (this.needsReadCommitted ? this.driver.transaction(inTransaction) : this.driver.select("claim", request));
      return JSON.parse(answer ?? "") as Claim;
    } catch (error) {
      if (this.needsReadCommitted || sqlstate(error) !== NEEDS_READ_COMMITTED) throw error;
      this.needsReadCommitted = true;
      return this.claim(wanted);
    }
  }

  /** Gives whether the task is done. */
  private async attempt(claimed: Claimed, lost: Promise<void>): Promise<boolean> {
    const failure = await attempt(this.driver, claimed, this.tasks.get(claimed.name)!, lost);
    if (failure === undefined) return true;
    const state = await this.report(failure);
    // The message may quote the event, so it stays out of the log.
    const { name, event_id: id } = claimed;
    this.options.warn(`the task ${name} threw ${failure.type} for ${id}, which is ${state}; see \`hookonce trace ${id}\``);
    return false;
  }

  private report(ending: Ending): Promise<string> {
    // After the lease, the task is taken back anyway.
    const deadline = Date.now() + this.options.lease * 1000;
    return report(this.driver, ending, () => !this.isStopping && Date.now() < deadline);
  }
}
