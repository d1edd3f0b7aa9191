// Usage: node snowflakes.js COUNT HOST:PORT...
// Draws COUNT snowflakes through each node with a default client, and prints them as it got them.
const Redis = require("ioredis");

const [count, ...addresses] = process.argv.slice(2);

async function draw(address) {
  const client = new Redis(address);
  const ids = await Promise.all(Array.from({ length: count / 2 }, () => client.call("ID.SNOWFLAKE")));
  ids.push(...await client.call("ID.SNOWFLAKE", count / 2));
  await client.quit();
  return ids;
}

Promise.all(addresses.map(draw)).then((ids) => console.log(ids.flat().join("\n")));
