import { readFileSync } from "node:fs";

import { PrismaPg } from "@prisma/adapter-pg";
import { Wait, Worker } from "hookonce";
import { fromPrisma } from "hookonce/prisma";

import { PrismaClient } from "./generated/client";

const connectionString = process.env.DATABASE_URL ?? readFileSync(".hookonce/database-url", "utf8").trim();
const prisma = new PrismaClient({ adapter: new PrismaPg({ connectionString }) });
const worker = new Worker(fromPrisma(prisma), { consumer: "billing" });

// A customer's first payment brings 50 credits on top, and a welcome.
worker.task("welcome", async (event, tx) => {
  const stripeCustomerId: string = event.fields.customer;
  const user = await tx.user.findUnique({ where: { stripeCustomerId } });
  if (user === null) throw new Wait("the checkout has not linked this customer yet");
  await tx.creditEntry.create({ data: { stripeId: stripeCustomerId, userId: user.id, reason: "PURCHASE", amount: 50 } });
  event.call("mailer", { path: ["welcomes"], json: { email: user.email } });
});

void worker.run().then(() => prisma.$disconnect());
