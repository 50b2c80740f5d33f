// The noisy tenant's clients and server, for one input. The server outlasts the clients.

import { serveParent } from './child.mjs';
import { Client } from './client.mjs';
import { INPUTS } from './inputs.mjs';
import { startNoisyServer } from './noisy-server.mjs';

const LEAVING_AT_ONCE = 20;

const clients = [];
/** How often the server saw each method, and the clients were told each kind of outcome, with its first message. */
const tally = { seen: {}, told: {}, details: {} };
const count = (counts, key) => (counts[key] = (counts[key] ?? 0) + 1);

function onOutcome({ kind, detail }) {
  count(tally.told, kind);
  if (detail) tally.details[kind] ??= detail;
}

serveParent({
  startServer: (name) => startNoisyServer(INPUTS[name].lists?.() ?? {}, (method) => count(tally.seen, method)),
  async run({ name, port, tenant }) {
    const connect = ({ user = 0, ...options } = {}) => {
      clients.push(new Client({ port, tenant: `${tenant}-${user}`, onOutcome, ...options }));
      return clients.at(-1);
    };
    await INPUTS[name].run(connect);
  },
  async leave() {
    while (clients.length > 0) await Promise.all(clients.splice(0, LEAVING_AT_ONCE).map((client) => client.leave()));
  },
  tally: () => tally,
});
