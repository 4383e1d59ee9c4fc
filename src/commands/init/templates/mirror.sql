-- The mirror makes its own tables before this runs. Views, indexes and foreign keys on them outlast upgrades.
CREATE VIEW paying_customers AS
SELECT c.id, c.email, s.id AS subscription, s.status, s.current_period_end
FROM stripe.subscriptions s JOIN stripe.customers c ON (c.account, c.id) = (s.account, s.customer)
WHERE s.status IN ('active', 'trialing', 'past_due') AND NOT s.deleted AND NOT c.deleted;
