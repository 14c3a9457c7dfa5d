// NestJS as it comes, with noDelay. It takes messages without acks, so a crash loses those in hand.

import "reflect-metadata";
import { Controller, Module } from "@nestjs/common";
import { NestFactory } from "@nestjs/core";
import { MessagePattern, Transport } from "@nestjs/microservices";
import { prefetch, queue, ready, url, work } from "./task.js";

class Handler {
  handle(input) {
    return work(input);
  }
}
class Application {}

// Plain JavaScript on Node has no decorator syntax.
const { prototype } = Handler;
MessagePattern("work")(prototype, "handle", Object.getOwnPropertyDescriptor(prototype, "handle"));
Controller()(Handler);
Module({ controllers: [Handler] })(Application);

const application = await NestFactory.createMicroservice(Application, {
  logger: ["error"],
  transport: Transport.RMQ,
  options: {
    urls: [url],
    queue,
    prefetchCount: prefetch,
    socketOptions: { connectionOptions: { noDelay: true } },
  },
});
await application.listen();
ready();
