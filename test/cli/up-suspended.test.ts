import { once } from 'node:events';
import { describe, expect, it } from 'vitest';
import { startHttpPuppet } from '../support/http-puppet.js';
import { text } from '../support/puppet.js';
import { ON_TERMINAL, user } from './support.js';
import { isWindows } from '../support/platform.js';

/** A `patchbay call` that is suspended in the middle of its call, under a daemon with a heap of 128 MB. */
async function suspendedCall(env = {}) {
  const puppet = await startHttpPuppet();
  let finish = () => {};
  const called = new Promise<{ params; exchange }>((resolve) => {
    puppet.answers['tools/call'] = (params, exchange) => {
      resolve({ params, exchange });
      return new Promise((answer) => (finish = () => answer(text('done'))));
    };
  });
  const { start, up } = user({ remote: puppet.config() });
  await up([], { env: { NODE_OPTIONS: '--max-old-space-size=128' } });
  const command = start(['call', 'echo'], env);
  const { params, exchange } = await called;
  command.child.kill('SIGSTOP');

  /** Sends messages on the call's stream, and resolves when the daemon has handled them all. */
  async function flood(count: number, send: (index: number) => void) {
    for (let index = 0; index < count; index++) {
      send(index);
      if (exchange.response.writableNeedDrain) await once(exchange.response, 'drain');
    }
    await exchange.ask('ping', {});
  }
  const resume = () => command.child.kill('SIGCONT');
  return { command, exchange, flood, resume, finish: () => finish(), token: params._meta.progressToken };
}

describe.skipIf(isWindows)('for a command that a Unix signal has suspended, up', { timeout: 180_000 }, () => {
  it('keeps only the newest of 200 MB of progress', async () => {
    const { command, exchange, flood, resume, finish, token } = await suspendedCall(ON_TERMINAL);
    const report = (progress: number, message: string) =>
      exchange.notify('notifications/progress', { progressToken: token, progress, message });
    await flood(2000, (index) => report(index, 'x'.repeat(100_000)));
    await flood(1, () => report(2000, 'The last step'));
    resume();
    await expect.poll(command.stderr).toContain('The last step');
    finish();
    expect(await command.ended).toMatchObject({ code: 0, stdout: expect.stringContaining('done') });
  });

  it('drops logs, and says how many', async () => {
    const { command, exchange, flood, resume, finish } = await suspendedCall({ MCP_DEBUG: '1' });
    // Each event that is not JSON is logged.
    await flood(30_000, (index) => exchange.response.write(`data: Entry ${index} ${'x'.repeat(200)}\n\n`));
    resume();
    await expect.poll(command.stderr).toMatch(/\d+ messages were dropped/);
    finish();
    const { code, stderr } = await command.ended;
    const dropped = Number(/(\d+) messages were dropped/.exec(stderr)?.[1]);
    expect([code, stderr.match(/Entry \d+/g).length + dropped]).toEqual([0, 30_000]);
  });
});
