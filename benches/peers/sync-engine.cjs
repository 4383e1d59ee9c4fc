// stripe-sync-engine, with everything off that would call Stripe's API. Its migrations run only as CommonJS.
const { StripeSync, runMigrations } = require("@supabase/stripe-sync-engine");
const serve = require("./serve.cjs");

const databaseUrl = String(process.env.DATABASE_URL);
runMigrations({ databaseUrl, schema: "stripe" }).then(() => {
  const sync = new StripeSync({
    poolConfig: { connectionString: databaseUrl, max: 10 },
    stripeSecretKey: "unused",
    stripeWebhookSecret: String(process.env.SECRET),
    revalidateObjectsViaStripeApi: [],
    autoExpandLists: false,
    backfillRelatedEntities: false,
  });
  serve((body, signature) => sync.processWebhook(body, signature));
});
