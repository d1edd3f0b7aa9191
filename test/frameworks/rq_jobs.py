"""Jobs for an RQ worker. Run as a program, it sends them and checks each result."""
import os

import redis
import rq

store = redis.Redis(port=int(os.environ["PORT"]), host="127.0.0.1")


def double(n):
    store.hincrby("ran", n, 1)
    return 2 * n


if __name__ == "__main__":
    queues = [rq.Queue(name, connection=store) for name in ("high", "low")]
    jobs = []
    for n in range(int(os.environ["JOBS"])):
        earlier = jobs[-1] if n % 5 == 4 else None
        jobs.append(queues[n % 2].enqueue("rq_jobs.double", n, depends_on=earlier))
    for n, job in enumerate(jobs):
        assert job.latest_result(timeout=80).return_value == 2 * n
