"""A Celery application whose queue has the type named in QUEUE_TYPE."""

import os

from celery import Celery, Task


def create(queue_type: str) -> Celery:
    app = Celery(broker=os.environ["AMQP_URL"], backend="rpc://")
    app.conf.update(
        task_default_queue=f"celery.{queue_type}",
        task_default_queue_type=queue_type,
        # Celery delays tasks on quorum queues only through a topic exchange.
        task_default_exchange_type="topic",
        broker_transport_options={"confirm_publish": True},
    )

    @app.task(name="add")
    def add(left: int, right: int) -> int:
        return left + right

    @app.task(name="succeed_at_second_try", bind=True)
    def succeed_at_second_try(task: "Task[[], int]") -> int:
        if task.request.retries == 0:
            raise task.retry(countdown=2)
        return task.request.retries

    return app


if __name__ == "__main__":
    queue_type = os.environ["QUEUE_TYPE"]
    create(queue_type).worker_main(["worker", "--concurrency=2", f"--hostname={queue_type}@test"])
