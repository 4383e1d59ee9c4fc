// The tasks that a worker has claimed: those that run, and the few that it has claimed ahead. The tasks of one entity
// are a line, which takes one slot.

import type { Claimed } from "./protocol.js";

/** Quick tasks are claimed ahead for about this long, since one claim for each would take half of the time. */
const AHEAD_MS = 40;
const AHEAD_MAX = 64;

interface Held {
  since: number;
  ended: Promise<void>;
  giveUp: () => void;
}

/** Gives whether its line goes on with `next`. */
export type Run = (claimed: Claimed, lost: Promise<void>, next?: Claimed) => Promise<boolean>;

export class Slots {
  /** By the first task of each line that has not ended. */
  private readonly held = new Map<Claimed, Held>();
  private readonly waiting: { tasks: number; begin: () => void }[] = [];
  private ends: { at: number; isLast: boolean }[] = [];
  private onEnd = (): void => {};

  constructor(private readonly concurrency: number) {}

  get size(): number {
    return this.held.size;
  }

  /** How many lines are worth claiming now, and how many tasks behind their first ones. */
  room(): { count: number; followers: number } {
    const now = performance.now();
    this.ends = this.ends.filter(({ at }) => now - at < AHEAD_MS).slice(-AHEAD_MAX);
    const waiting = this.waiting.reduce((sum, it) => sum + it.tasks, 0);
    const isFull = waiting > this.ends.length / 3 || [...this.held.keys()].some((it) => it.alone);
    const count = this.concurrency + this.ends.filter((it) => it.isLast).length - this.size;
    return { count: isFull ? 0 : Math.max(count, 0), followers: this.ends.length };
  }

  /** Those that it has held for longer than this. */
  olderThan(ms: number): Claimed[] {
    return [...this.held].filter(([, { since }]) => performance.now() - since > ms).map(([claimed]) => claimed);
  }

  giveUp(claimed: Claimed): void {
    this.held.get(claimed)?.giveUp();
  }

  /** Runs them one after another, as soon as a slot is free. */
  add(line: Claimed[], run: Run): void {
    const turn = this.size < this.concurrency ? Promise.resolve() : new Promise<void>((begin) => this.waiting.push({ tasks: line.length, begin }));
    this.hold(line, run, turn, performance.now());
  }

  private hold([claimed, ...followers]: Claimed[], run: Run, turn: Promise<void>, since: number): void {
    let [giveUp, goesOn] = [(): void => {}, false];
    const lost = new Promise<void>((resolve) => (giveUp = resolve));
    const end = (): void => {
      const isLast = !goesOn || followers.length === 0;
      this.held.delete(claimed);
      this.ends.push({ at: performance.now(), isLast });
      if (!isLast) return this.hold(followers, run, turn, since);
      this.waiting.shift()?.begin();
      this.onEnd();
    };
    const ended = turn.then(async () => void (goesOn = await run(claimed, lost, followers[0]))).finally(end);
    this.held.set(claimed, { since, ended, giveUp });
  }

  /** Until a line ends, or the time has passed. */
  pause(ms: number): Promise<void> {
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, ms);
      this.onEnd = () => resolve(clearTimeout(timer));
    });
  }

  async allEnded(): Promise<void> {
    while (this.size > 0) await Promise.all([...this.held.values()].map((it) => it.ended));
  }
}
