# RabbitMQ, PostgreSQL, and Warren with the example functions, for one machine.
#
#   docker compose up --build
#   docker compose up --build --scale warren=3
#
# `warren dev` starts the rabbitmq service alone, so nothing here may require a variable.

services:
  rabbitmq:
    # A volume that an older RabbitMQ wrote must go through 4.2 first: see docs/deploying.md.
    image: rabbitmq:${RABBITMQ_VERSION:-4.3}-management
    # RabbitMQ files its data under the host name, which must therefore outlast the container.
    hostname: warren
    ports:
      - "127.0.0.1:${RABBITMQ_PORT:-5672}:5672"
      - "127.0.0.1:${RABBITMQ_MANAGEMENT_PORT:-15672}:15672"
    volumes:
      - rabbitmq:/var/lib/rabbitmq

  # It publishes no port, so only these services can reach it.
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: warren
      POSTGRES_PASSWORD: warren
    volumes:
      - postgres:/var/lib/postgresql/data

  warren:
    build:
      context: .
      target: examples
    # For the order of stopping. A host waits for its broker and its store by itself.
    depends_on: [rabbitmq, postgres]
    environment:
      AMQP_URL: amqp://guest:guest@rabbitmq
      WARREN_STORE: postgres://warren:warren@postgres/warren
      WARREN_TOKEN: ${WARREN_TOKEN:-}
    # Each host takes one port of each range.
    ports:
      - "127.0.0.1:7070-7079:7070"
      - "127.0.0.1:8080-8089:8080"
    restart: unless-stopped
    # Longer than WARREN_SHUTDOWN_TIMEOUT.
    stop_grace_period: 30s

volumes:
  rabbitmq:
  postgres:
