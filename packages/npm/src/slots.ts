// The tasks that a worker has claimed: those that run, and the few that it has claimed ahead.

import type { Claimed } from "./protocol.js";

/** Quick tasks are claimed ahead for about this long, since one claim for each would take half of the time. */
const AHEAD_MS = 40;
const AHEAD_MAX = 64;

interface Held {
  since: number;
  ended: Promise<void>;
  giveUp: () => void;
}

export class Slots {
  private readonly held = new Map<Claimed, Held>();
  private readonly inLine: (() => void)[] = [];
  private endedAt: number[] = [];
  private onEnd = (): void => {};

  constructor(private readonly concurrency: number) {}

  get size(): number {
    return this.held.size;
  }

  /** How many are worth claiming now. */
  room(): number {
    if ([...this.held.keys()].some((it) => it.alone)) return 0;
    const now = performance.now();
    this.endedAt = this.endedAt.filter((at) => now - at < AHEAD_MS).slice(-AHEAD_MAX);
    return this.inLine.length > this.endedAt.length / 3 ? 0 : this.concurrency + this.endedAt.length - this.size;
  }

  /** Those that it has held for longer than this. */
  olderThan(ms: number): Claimed[] {
    return [...this.held].filter(([, { since }]) => performance.now() - since > ms).map(([claimed]) => claimed);
  }

  giveUp(claimed: Claimed): void {
    this.held.get(claimed)?.giveUp();
  }

  /** Runs it as soon as a slot is free. */
  add(claimed: Claimed, run: (lost: Promise<void>) => Promise<void>): void {
    let giveUp = (): void => {};
    const lost = new Promise<void>((resolve) => (giveUp = resolve));
    const turn = this.size < this.concurrency ? Promise.resolve() : new Promise<void>((begin) => this.inLine.push(begin));
    const end = (): void => {
      this.held.delete(claimed);
      this.endedAt.push(performance.now());
      this.inLine.shift()?.();
      this.onEnd();
    };
    this.held.set(claimed, { since: performance.now(), ended: turn.then(() => run(lost)).finally(end), giveUp });
  }

  /** Until one ends, or the time has passed. */
  pause(ms: number): Promise<void> {
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, ms);
      this.onEnd = () => resolve(clearTimeout(timer));
    });
  }

  async allEnded(): Promise<void> {
    await Promise.all([...this.held.values()].map((it) => it.ended));
  }
}
