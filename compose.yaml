services:
  rabbitmq:
    image: rabbitmq:4.0-management
    # RabbitMQ files its data under the host name, which must therefore outlast the container.
    hostname: warren
    ports:
      - "127.0.0.1:${RABBITMQ_PORT:-5672}:5672"
      - "127.0.0.1:${RABBITMQ_MANAGEMENT_PORT:-15672}:15672"
    volumes:
      - rabbitmq:/var/lib/rabbitmq

volumes:
  rabbitmq:
