// Usage: node ioredis.js cluster|sentinel HOST:PORT...
// Writes keys and reads them back, with the client's default retries, until an error.
const Redis = require("ioredis");
const { setTimeout: sleep } = require("node:timers/promises");

const [mode, ...addresses] = process.argv.slice(2);
const nodes = addresses.map((address) => ({ host: address.split(":")[0], port: Number(address.split(":")[1]) }));
const client = mode === "cluster"
  ? new Redis.Cluster(nodes, { redisOptions: { password: "word" } })
  : new Redis({ sentinels: nodes, name: "app", password: "word" });
client.on("error", (error) => console.log("reconnecting after", error.message));

(async () => {
  for (let round = 0; ; round++) {
    for (let i = 0; i < 16; i++) {
      await client.set(mode + i, round);
      const got = await client.get(mode + i);
      if (got !== String(round)) throw new Error(`wrote ${round} and read ${got}`);
    }
    console.log("round");
    await sleep(20);
  }
})();
