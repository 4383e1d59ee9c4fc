// A driver on Prisma. Each task gets your client in an interactive transaction.

import type { Driver } from "./driver.js";

/** Prisma would end a transaction after 5 s. The worker's `lease` bounds it instead. */
const TRANSACTION = { maxWait: 30_000, timeout: 86_400_000 };

interface Queries {
  $queryRawUnsafe<Rows>(sql: string, ...values: unknown[]): Promise<Rows>;
  $executeRawUnsafe(sql: string): Promise<number>;
}

/** What Prisma takes away from a client inside a transaction. */
export type PrismaTransaction<Client> = Omit<Client, "$connect" | "$disconnect" | "$on" | "$use" | "$extends">;

export function fromPrisma<Client extends Queries & { $transaction: unknown }>(prisma: Client): Driver<PrismaTransaction<Client>> {
  type Tx = PrismaTransaction<Client>;
  const client = prisma as { $transaction<Result>(work: (tx: Tx) => Promise<Result>, options: object): Promise<Result> };
  const queries = (tx?: Tx): Queries => (tx as Queries | undefined) ?? prisma;
  return {
    async select(name, request, tx) {
      const rows = await queries(tx).$queryRawUnsafe<{ answer: string | null }[]>(`SELECT hookonce.${name}($1) AS answer`, request);
      return rows[0].answer;
    },
    execute: (sql, tx) => queries(tx).$executeRawUnsafe(sql),
    transaction: (work) => client.$transaction(work, TRANSACTION),
  };
}
