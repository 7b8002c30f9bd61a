// The six messaging patterns of RabbitMQ's tutorials, and TLS, with amqplib.

import assert from "node:assert/strict";
import { EventEmitter, on } from "node:events";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import { connect } from "amqplib";

/**
 * @import { TestContext } from "node:test"
 * @import { Channel, ConsumeMessage } from "amqplib"
 * @typedef {() => Promise<ConsumeMessage>} Inbox
 */

const { AMQP_URL = "", AMQPS_URL = "", AMQPS_CERTIFICATE = "" } = process.env;

/**
 * A channel on a connection that lasts as long as the test.
 * @param {TestContext} context
 */
async function open(context, url = AMQP_URL, socketOptions = {}) {
  const connection = await connect(url, socketOptions);
  context.after(() => connection.close());
  return connection.createConfirmChannel();
}

/**
 * @param {Channel} channel
 * @param {string} queue
 * @returns {Promise<Inbox>}
 */
async function consume(channel, queue, noAck = true) {
  const emitter = new EventEmitter();
  const messages = on(emitter, "message");
  await channel.consume(queue, (message) => emitter.emit("message", message), { noAck });
  return async () => (await messages.next()).value?.[0];
}

/**
 * @param {Channel} channel
 * @param {string} exchange
 * @param {string[]} keys
 */
async function subscribe(channel, exchange, keys) {
  const { queue } = await channel.assertQueue("", { exclusive: true });
  for (const key of keys) await channel.bindQueue(queue, exchange, key);
  return consume(channel, queue);
}

/**
 * @param {Inbox} inbox
 * @param {string[]} bodies
 */
async function expectBodies(inbox, bodies) {
  for (const body of bodies) assert.equal((await inbox()).content.toString(), body);
}

/**
 * Publishes each key, with itself as the body.
 * @param {Channel} channel
 * @param {string} exchange
 * @param {string[]} keys
 */
function announce(channel, exchange, keys) {
  for (const key of keys) channel.publish(exchange, key, Buffer.from(key));
}

test("one queue", async (context) => {
  const sender = await open(context);
  await sender.assertQueue("node.greetings", { durable: false });
  sender.sendToQueue("node.greetings", Buffer.from("good morning"));
  await expectBodies(await consume(await open(context), "node.greetings"), ["good morning"]);
});

test("work queue", async (context) => {
  const [boss, quitter, stayer] = [await open(context), await open(context), await open(context)];
  await boss.assertQueue("node.jobs", { durable: true });
  for (const job of "abc") boss.sendToQueue("node.jobs", Buffer.from(job), { persistent: true });
  await boss.waitForConfirms();

  for (const worker of [quitter, stayer]) await worker.prefetch(1);
  await expectBodies(await consume(quitter, "node.jobs", false), ["a"]);
  const jobs = await consume(stayer, "node.jobs", false);
  const work = async () => {
    const job = await jobs();
    stayer.ack(job);
    return [job.content.toString(), job.fields.redelivered];
  };
  assert.deepEqual(await work(), ["b", false]);
  assert.deepEqual(await work(), ["c", false]);
  await quitter.close();
  assert.deepEqual(await work(), ["a", true]);
});

test("publish and subscribe", async (context) => {
  const station = await open(context);
  await station.assertExchange("node.news", "fanout", { durable: false });
  const listen = async () => subscribe(await open(context), "node.news", [""]);
  const listeners = await Promise.all([listen(), listen(), listen()]);
  announce(station, "node.news", ["rain", "sun"]);
  for (const listener of listeners) await expectBodies(listener, ["rain", "sun"]);
});

test("routing", async (context) => {
  const source = await open(context);
  await source.assertExchange("node.levels", "direct", { durable: false });
  const pager = await subscribe(await open(context), "node.levels", ["error"]);
  const screen = await subscribe(await open(context), "node.levels", ["info", "error"]);
  announce(source, "node.levels", ["debug", "info", "error"]);
  await expectBodies(pager, ["error"]);
  await expectBodies(screen, ["info", "error"]);
});

test("topics", async (context) => {
  const source = await open(context);
  await source.assertExchange("node.events", "topic", { durable: false });
  const failures = await subscribe(await open(context), "node.events", ["*.failed"]);
  const orders = await subscribe(await open(context), "node.events", ["order.#", "*.paid"]);
  announce(source, "node.events", ["user.new", "order.item.failed", "order.paid", "order.failed"]);
  await expectBodies(failures, ["order.failed"]);
  await expectBodies(orders, ["order.item.failed", "order.paid", "order.failed"]);
});

test("remote procedure call", async (context) => {
  const [server, client] = [await open(context), await open(context)];
  await server.assertQueue("node.squares", { durable: false });
  await server.consume("node.squares", (request) => {
    assert(request);
    const { replyTo, correlationId } = request.properties;
    const square = Number(request.content.toString()) ** 2;
    server.sendToQueue(replyTo, Buffer.from(String(square)), { correlationId });
    server.ack(request);
  });

  const replyTo = "amq.rabbitmq.reply-to";
  const replies = await consume(client, replyTo);
  client.sendToQueue("node.squares", Buffer.from("12"), { replyTo, correlationId: "call" });
  const reply = await replies();
  assert.deepEqual([reply.properties.correlationId, reply.content.toString()], ["call", "144"]);
});

test("TLS", async (context) => {
  const channel = await open(context, AMQPS_URL, { ca: [readFileSync(AMQPS_CERTIFICATE)] });
  const inbox = await subscribe(channel, "amq.direct", ["node.tls"]);
  const letter = "private ".repeat(100_000);
  channel.publish("amq.direct", "node.tls", Buffer.from(letter));
  await channel.waitForConfirms();
  await expectBodies(inbox, [letter]);
});
