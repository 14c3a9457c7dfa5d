"""Celery's own worker, with late acks and a process for each core."""

import json
import sys

from celery import Celery, signals

task = json.loads(sys.argv[1])
app = Celery(broker=task["url"], backend="rpc://")
app.conf.update(
    task_acks_late=True,
    task_default_queue=task["queue"],
    worker_enable_remote_control=False,
    worker_prefetch_multiplier=task["prefetch"] // task["cores"],
)


@app.task(name="work")
def work(order):
    return order


@signals.worker_ready.connect
def ready(**_):
    print("Ready: consuming", file=sys.__stdout__, flush=True)


app.worker_main(
    ["--quiet", "worker", f"--concurrency={task['cores']}", "--loglevel=ERROR"]
    + ["--without-gossip", "--without-mingle", "--without-heartbeat"]
)
