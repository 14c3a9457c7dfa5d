"""Celery's side of the tests: see celery.js. It ends when its standard input does."""

import json
import os
import queue
import sys
import textwrap
import threading
import time
import traceback
from datetime import datetime, timedelta, timezone

from celery import Celery, group
from celery.contrib.testing.worker import start_worker
from celery.result import GroupResult

WAIT_LIMIT = 45


def make_app(name, **settings):
    made = Celery(name, broker=sys.argv[1], set_as_current=False)
    made.conf.update(task_routes={"py.*": {"queue": "python"}}, broker_pool_limit=64, **settings)
    return made


app = make_app("rpc", result_backend="rpc://", worker_enable_remote_control=False)
app.set_default()
no_backend = make_app("no backend")
protocol_1 = make_app("protocol 1", result_backend="rpc://", task_protocol=1)
heard = {}


@app.task(name="py.double")
def double(number):
    return number * 2


@app.task(name="py.hear", bind=True)
def hear(self, value, key):
    """Notes that it ran, for `wait_to_hear`."""
    request = self.request
    note = {"value": value, "parent": request.parent_id, "root": request.root_id, "eta": request.eta}
    heard.setdefault(key, queue.Queue()).put(note)
    return value


@app.task(name="moved", bind=True)
def moved(self, *args):
    """Resends itself to the queue that Warren has taken over."""
    raise self.retry(queue="celery", countdown=0.1)


def wait_to_hear(key):
    return heard.setdefault(key, queue.Queue()).get(timeout=WAIT_LIMIT)


def task(name, *args, **kwargs):
    return app.signature(name, args, kwargs)


def get(result):
    """Waits for this very result. Celery would also raise the failure of an earlier step."""
    alone = {} if isinstance(result, GroupResult) else {"follow_parents": False}
    return result.get(timeout=WAIT_LIMIT, disable_sync_subtasks=False, **alone)


def failure(result):
    """What `get` raises."""
    try:
        value = get(result)
    except Exception as error:
        return {"id": result.id, "state": result.state, "type": type(error).__name__, "args": error.args}
    raise AssertionError(f"The task returned {value!r}")


def serve(id, code):
    try:
        scope = dict(globals())
        exec("def body():\n" + textwrap.indent(textwrap.dedent(code), "  "), scope)
        line = json.dumps({"id": id, "value": scope["body"]()})
    except BaseException:
        line = json.dumps({"id": id, "error": traceback.format_exc()})
    os.write(1, (line + "\n").encode())
    # A result queue is named after its thread, and a later thread could get this one's number.
    threading.Event().wait()


with start_worker(app, queues=["python"], perform_ping_check=False, loglevel="error"):
    for request in sys.stdin:
        threading.Thread(target=serve, kwargs=json.loads(request), daemon=True).start()
    os._exit(0)
