name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    env:
      # The rabbitmq service of compose.yaml, started by the tests.
      WARREN_TEST_BROKER: container
      RABBITMQ_VERSION: "4.3"
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - uses: denoland/setup-deno@v2
        with:
          deno-version: 2.9.6
      - run: deno install --frozen
      - run: deno fmt --check
      - run: deno lint
      - run: deno check host functions bench/*.ts
      - run: deno check --no-config --no-lock pack/*.ts
      - name: Install the programs that tests run, and the RabbitMQ that they stop and cluster
        run: sudo "$(command -v deno)" run -A --no-config .ci/install_programs.js
      - run: docker compose pull rabbitmq
      - run: deno task test

  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: docker compose up --build --detach --wait --scale warren=2
      - name: Call a function
        run: |
          for _ in $(seq 30); do
            docker compose exec -T warren warren call hello Ada | grep "Hello, Ada!" && exit
            sleep 2
          done
          exit 1
      - if: failure()
        run: docker compose logs
