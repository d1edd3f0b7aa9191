"""Tasks for a Celery worker. Run as a program, it sends them and checks each result."""
import os

import celery
import redis

url = f"redis://127.0.0.1:{os.environ['PORT']}"
app = celery.Celery("celery_jobs", broker=url, backend=url)
app.conf.task_acks_late = True
store = redis.Redis.from_url(url)


@app.task(name="double")
def double(n):
    store.hincrby("ran", n, 1)
    return 2 * n


@app.task(name="total")
def total(numbers):
    return sum(numbers)


if __name__ == "__main__":
    jobs = int(os.environ["JOBS"])
    results = [double.apply_async([n], priority=n % 10) for n in range(jobs // 2)]
    chord = celery.chord(double.s(n) for n in range(jobs // 2, jobs))(total.s())
    assert [result.get() for result in results] == [2 * n for n in range(jobs // 2)]
    assert chord.get() == sum(2 * n for n in range(jobs // 2, jobs))
