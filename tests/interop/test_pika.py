"""The six messaging patterns of RabbitMQ's tutorials, and TLS, with pika."""

import os
import ssl
import threading
from itertools import islice

import pika
import pytest

PATIENCE_SECONDS = 30


@pytest.fixture
def connect():
    """Gives channels, each on a connection of its own."""
    connections = []

    def open_channel(parameters=None):
        parameters = parameters or pika.URLParameters(os.environ["AMQP_URL"])
        connections.append(pika.BlockingConnection(parameters))
        return connections[-1].channel()

    yield open_channel
    for connection in connections:
        if connection.is_open:
            connection.close()


def receive(channel, queue, count, auto_ack=True):
    stream = channel.consume(queue, auto_ack=auto_ack, inactivity_timeout=PATIENCE_SECONDS)
    deliveries = list(islice(stream, count))
    assert all(method for method, _, _ in deliveries), f"too few messages in {queue}"
    return deliveries


def bodies(channel, queue, count):
    return [body.decode() for _, _, body in receive(channel, queue, count)]


def subscribe(channel, exchange, *keys):
    queue = channel.queue_declare("", exclusive=True).method.queue
    for key in keys:
        channel.queue_bind(queue, exchange, key)
    return channel, queue


def test_one_queue(connect):
    sender, receiver = connect(), connect()
    sender.queue_declare("pika.greetings")
    sender.basic_publish("", "pika.greetings", "good morning")
    assert bodies(receiver, "pika.greetings", 1) == ["good morning"]


def test_work_queue(connect):
    boss, quitter, stayer = connect(), connect(), connect()
    boss.queue_declare("pika.jobs", durable=True)
    persistent = pika.BasicProperties(delivery_mode=pika.DeliveryMode.Persistent)
    for job in "abc":
        boss.basic_publish("", "pika.jobs", job, persistent)

    def take(worker):
        [(method, _, body)] = receive(worker, "pika.jobs", 1, auto_ack=False)
        if worker is stayer:
            worker.basic_ack(method.delivery_tag)
        return body, method.redelivered

    for worker in quitter, stayer:
        worker.basic_qos(prefetch_count=1)
    assert take(quitter) == (b"a", False)
    assert [take(stayer), take(stayer)] == [(b"b", False), (b"c", False)]
    quitter.connection.close()
    assert take(stayer) == (b"a", True)


def test_publish_and_subscribe(connect):
    station = connect()
    station.exchange_declare("pika.news", "fanout")
    listeners = [subscribe(connect(), "pika.news", "") for _ in range(3)]
    for item in "rain", "sun":
        station.basic_publish("pika.news", "", item)
    for listener in listeners:
        assert bodies(*listener, 2) == ["rain", "sun"]


def test_routing(connect):
    source = connect()
    source.exchange_declare("pika.levels", "direct")
    pager = subscribe(connect(), "pika.levels", "error")
    console = subscribe(connect(), "pika.levels", "info", "error")
    for level in "debug", "info", "error":
        source.basic_publish("pika.levels", level, level)
    assert bodies(*pager, 1) == ["error"]
    assert bodies(*console, 2) == ["info", "error"]


def test_topics(connect):
    source = connect()
    source.exchange_declare("pika.events", "topic")
    failures = subscribe(connect(), "pika.events", "*.failed")
    orders = subscribe(connect(), "pika.events", "order.#", "*.paid")
    for key in "user.new", "order.item.failed", "order.paid", "order.failed":
        source.basic_publish("pika.events", key, key)
    assert bodies(*failures, 1) == ["order.failed"]
    assert bodies(*orders, 3) == ["order.item.failed", "order.paid", "order.failed"]


def test_remote_procedure_call(connect):
    server, client = connect(), connect()
    server.queue_declare("pika.squares")

    def serve():
        for method, request, body in receive(server, "pika.squares", 2, auto_ack=False):
            reply = pika.BasicProperties(correlation_id=request.correlation_id)
            server.basic_publish("", request.reply_to, str(int(body) ** 2), reply)
            server.basic_ack(method.delivery_tag)

    thread = threading.Thread(target=serve)
    thread.start()
    replies = client.queue_declare("", exclusive=True).method.queue
    for call, number in ("first", "3"), ("second", "12"):
        request = pika.BasicProperties(reply_to=replies, correlation_id=call)
        client.basic_publish("", "pika.squares", number, request)
    answers = {reply.correlation_id: body for _, reply, body in receive(client, replies, 2)}
    thread.join()
    assert answers == {"first": b"9", "second": b"144"}


def test_tls(connect):
    parameters = pika.URLParameters(os.environ["AMQPS_URL"])
    context = ssl.create_default_context(cafile=os.environ["AMQPS_CERTIFICATE"])
    parameters.ssl_options = pika.SSLOptions(context)
    channel, queue = subscribe(connect(parameters), "amq.direct", "pika.tls")
    letter = "private " * 100_000
    channel.confirm_delivery()
    channel.basic_publish("amq.direct", "pika.tls", letter)
    assert bodies(channel, queue, 1) == [letter]
