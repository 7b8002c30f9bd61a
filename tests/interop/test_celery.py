"""A real Celery worker, on a classic and on a quorum queue."""

import os
import subprocess
import sys
import time

import celery_tasks
import pytest

PATIENCE_SECONDS = 60


@pytest.fixture(scope="module", params=["classic", "quorum"])
def app(request):
    """The application, once its worker has done a task."""
    environment = {**os.environ, "QUEUE_TYPE": request.param}
    command = [sys.executable, celery_tasks.__file__]
    with subprocess.Popen(command, env=environment) as worker:
        try:
            with celery_tasks.create(request.param) as app:
                app.send_task("add", (0, 0)).get(timeout=PATIENCE_SECONDS)
                yield app
        finally:
            worker.terminate()
    assert worker.returncode == 0


def test_results_come_back(app):
    results = [app.send_task("add", (number, 1)) for number in range(20)]
    assert [result.get(timeout=PATIENCE_SECONDS) for result in results] == list(range(1, 21))


def test_a_retry_waits_for_its_countdown(app):
    started = time.monotonic()
    assert app.send_task("succeed_at_second_try").get(timeout=PATIENCE_SECONDS) == 1
    # The delay exchanges count in whole seconds, rounded down.
    assert time.monotonic() - started >= 1


def test_inspect_ping(app):
    worker = f"{app.conf.task_default_queue_type}@test"
    inspector = app.control.inspect([worker], timeout=PATIENCE_SECONDS)
    assert inspector.ping() == {worker: {"ok": "pong"}}
