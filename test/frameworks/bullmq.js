// Adds jobs of several kinds, works them off and checks each result.
const { FlowProducer, Queue, QueueEvents, Worker } = require("bullmq");
const Redis = require("ioredis");

const [port, jobs] = [Number(process.env.PORT), Number(process.env.JOBS)];
const options = { connection: { host: "127.0.0.1", port } };
const redis = new Redis(port, "127.0.0.1");

async function double(job) {
  if (job.data.failsOnce && job.attemptsMade === 0) throw new Error("try again");
  if (job.name === "sum") return Object.values(await job.getChildrenValues()).reduce((a, b) => a + b);
  if (job.name === "double") await redis.hincrby("ran", job.data.n, 1);
  return 2 * job.data.n;
}

async function expect(job, events, want) {
  const got = await job.waitUntilFinished(events);
  if (got !== want) throw new Error(`job ${job.id} gave ${got}, not ${want}`);
}

async function main() {
  const [queue, events] = [new Queue("work", options), new QueueEvents("work", options)];
  for (const emitter of [queue, events, new Worker("work", double, { ...options, concurrency: 4 })]) {
    emitter.on("error", fail);
  }
  await events.waitUntilReady();
  queue.setMaxListeners(0);
  events.setMaxListeners(0);
  const results = [];
  for (let n = 0; n < jobs; n++) {
    const kind = [{}, { delay: 50 }, { priority: 1 + (n % 5) }][n % 3];
    const job = await queue.add("double", { n, failsOnce: n % 10 === 0 }, { ...kind, attempts: 2 });
    results.push(expect(job, events, 2 * n));
  }
  const children = [1, 2, 3].map((n) => ({ name: "part", queueName: "work", data: { n } }));
  const flow = await new FlowProducer(options).add({ name: "sum", queueName: "work", data: {}, children });
  await Promise.all([...results, expect(flow.job, events, 12)]);
  if ((await queue.getWorkers()).length !== 1) throw new Error("CLIENT LIST does not show the worker");
}

function fail(error) {
  console.error(error);
  process.exit(1);
}

main().then(() => process.exit(0), fail);
