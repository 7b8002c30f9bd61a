"""The command-line clients of rabbitmq-c."""

import os
import subprocess


def amqp(tool, *arguments, stdin=""):
    command = [f"amqp-{tool}", "--url", os.environ["AMQP_URL"], *arguments]
    options = {"input": stdin, "stdout": subprocess.PIPE, "text": True, "timeout": 30}
    return subprocess.run(command, check=True, **options).stdout


def test_publish_get_and_consume():
    assert amqp("declare-queue", "--queue", "tools", "--durable") == "tools\n"
    amqp("publish", "--routing-key", "tools", "--persistent", "-l", stdin="a\nb\nc\nd\n")
    assert amqp("get", "--queue", "tools") == "a\n"
    assert amqp("consume", "--queue", "tools", "--count", "2", "cat") == "b\nc\n"
    assert amqp("delete-queue", "--queue", "tools") == "1\n"
