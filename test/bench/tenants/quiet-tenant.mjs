import { setTimeout as sleep } from 'node:timers/promises';
import { Client } from './client.mjs';

const TIMEOUT_MS = 10_000;
const TICKET = {
  project: '123e4567-e89b-42d3-a456-426614174000',
  title: 'The printer is on fire',
  priority: 'high',
  labels: ['hardware'],
  reporter: { email: 'ada@example.com' },
};
const PROGRAM = { code: `return tools.own.ticket(${JSON.stringify(TICKET)})` };

/** Calls all the time: in a session, statelessly and from a program. During a load, new tenants arrive as well. */
export class QuietTenant {
  hasNewcomers = false;
  #tally = { made: 0, failed: 0, slowest: 0 };
  #clients = [];
  #isStopped = false;
  #newcomers = 0;

  async start(port) {
    const connect = (options) => new Client({ port, tenant: 'quiet', ...options });
    this.#clients = [await connect().initialize(), connect(), connect({ path: '/code' })];
    const [inSession, stateless, programs] = this.#clients;
    await Promise.all([
      this.#repeat(10, () => inSession.call('ticket', TICKET)),
      this.#repeat(10, () => stateless.call('ticket', TICKET)),
      this.#repeat(500, () => programs.call('run_code', PROGRAM)),
      this.#repeat(1000, () => {
        if (!this.hasNewcomers) return undefined;
        return connect({ tenant: `quiet-${++this.#newcomers}`, keepAlive: false }).call('ticket', TICKET);
      }),
    ]);
  }

  /** The calls that have ended since the last time. */
  take() {
    const tally = this.#tally;
    this.#tally = { made: 0, failed: 0, slowest: 0 };
    return tally;
  }

  stop() {
    this.#isStopped = true;
    for (const client of this.#clients) client.disconnect();
  }

  /** Resolves after the first call, and goes on calling. */
  async #repeat(pauseMs, call) {
    const began = performance.now();
    const calling = call();
    if (calling) this.#record(await within(TIMEOUT_MS, calling, { kind: 'too slow' }), performance.now() - began);
    void sleep(pauseMs).then(() => this.#isStopped || this.#repeat(pauseMs, call));
  }

  #record({ kind, detail = '', text }, ms) {
    const tally = this.#tally;
    tally.made++;
    tally.slowest = Math.max(tally.slowest, ms);
    if (kind === 'result' && text.includes(TICKET.project)) return;
    tally.failed++;
    tally.firstFailure ??= `${kind} ${detail}`.trim();
  }
}

/** Settles as `promise` does, or resolves to `otherwise` after `ms`. */
export async function within(ms, promise, otherwise) {
  let timer;
  const late = new Promise((resolve) => (timer = setTimeout(resolve, ms, otherwise)));
  return Promise.race([promise, late]).finally(() => clearTimeout(timer));
}
