-- The application makes its users at sign-up. These two are the ones in events/.
INSERT INTO "User" (id, email, "updatedAt") VALUES
    ('user_ada', 'ada@example.com', '2026-01-01'),
    ('user_grace', 'grace@example.com', '2026-01-01');
