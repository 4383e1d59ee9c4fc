// A branch of a task may go on after another has failed, as with `Promise.all`. By then its connection is outside the
// transaction, or inside another task's.

/** Gives `work` a `tx` that throws once `work` has ended. */
export async function lending<Tx>(tx: Tx, work: (tx: Tx) => Promise<unknown>): Promise<void> {
  let hasEnded = false;
  const whileOpen = <Value>(get: () => Value): Value => {
    if (hasEnded) throw new Error("the task has ended, and its transaction with it");
    return get();
  };
  const get = (target: object, key: string | symbol): unknown => {
    const value: unknown = whileOpen<unknown>(() => Reflect.get(target, key));
    if (typeof value !== "function" || key === "constructor") return value;
    return (...given: unknown[]) => whileOpen<unknown>(() => Reflect.apply(value, target, given));
  };
  try {
    await work(new Proxy(tx as object, { get }) as Tx);
  } finally {
    hasEnded = true;
  }
}
