// A replica that defers, decides and runs calls, driven over IPC: node deferring-replica.mjs <Redis URL> <server URL>
// A command with `stopAt` pauses after that many steps, and tells the test. Each store operation is a step, and so are
// the moments just before the send and just after the answer.
import { TenantPool } from 'mcp-patchbay';
import { RedisStore } from 'mcp-patchbay/redis';
import winston from 'winston';

const [redisUrl, url] = process.argv.slice(2);
const redis = new RedisStore(redisUrl);
let stepsLeft = Infinity;
let stoppingTenant;
let resume;

async function step(name) {
  if (--stepsLeft !== 0) return;
  process.send({ stopped: name });
  await new Promise((resolve) => (resume = resolve));
}

const store = { watch: (...args) => redis.watch(...args) };
for (const method of ['get', 'set', 'setIfAbsent', 'delete', 'expireAfter', 'listKeys', 'withLock']) {
  store[method] = async (key, ...rest) => {
    const answer = await redis[method](key, ...rest);
    const [, kind] = key.split(`tenant/"${stoppingTenant}"/`);
    if (kind?.startsWith('deferred-')) await step(`${method} ${kind.split('/')[0]}`);
    return answer;
  };
}

const pool = new TenantPool({
  store,
  confirmation: 'defer',
  logger: winston.createLogger({ silent: true }),
  sharedServers: { shop: { type: 'websocket', url, retryTools: ['*'] } },
  async interceptors(_, next) {
    await step('send');
    const result = await next();
    await step('answer');
    return result;
  },
});

const commands = {
  defer: (manager, account) => manager.executeTool('refund', { account }),
  list: ({ deferredCalls }) => deferredCalls.list(),
  approve: ({ deferredCalls }, id) => deferredCalls.approve(id),
  run: ({ deferredCalls }, id) => deferredCalls.run(id),
};

process.on('message', async ({ id, command, tenant, argument, stopAt }) => {
  if (command === 'resume') return resume();
  try {
    const value = await pool.use(tenant, (manager) => {
      if (stopAt) [stepsLeft, stoppingTenant] = [stopAt, tenant];
      return commands[command](manager, argument);
    });
    process.send({ id, value });
  } catch ({ code, message, deferredCall }) {
    process.send({ id, code, message, value: deferredCall });
  }
  if (stopAt) stepsLeft = Infinity;
});
