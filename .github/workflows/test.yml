name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-java@v5
        with: { distribution: temurin, java-version: 17 }
      - run: rustup toolchain install 1.95 --component clippy,rustfmt && rustup default 1.95
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cargo/registry
            ~/.cache/hookonce
            target
          key: test-${{ hashFiles('Cargo.lock', 'scripts/kafka/pom.xml') }}
      - run: scripts/test

  compose:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - run: docker compose up --build --wait --scale billing=3
      - run: docker compose exec -T ingest hookonce send stripe /etc/hookonce/events/charge.json --times 3
      - run: docker compose exec -T loyalty hookonce status --consumer loyalty --wait --timeout 2m
      - run: test "$(docker compose exec -T postgres psql -U postgres -At loyalty -c 'SELECT total FROM points')" = 25
      - if: failure()
        run: docker compose logs
