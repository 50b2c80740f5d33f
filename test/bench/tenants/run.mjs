// The row `tenants`: a quiet tenant calls through a gateway while a noisy one runs each input in turn.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { Child } from './child.mjs';
import { INPUTS } from './inputs.mjs';
import { QuietTenant, within } from './quiet-tenant.mjs';
import { faultsOf, hasReturned, report } from './report.mjs';

const QUIET_SERVER = fileURLToPath(new URL('../../fixtures/fast-server.mjs', import.meta.url));
const WARM_UP_MS = 2000;
const INPUT_TIMEOUT_MS = 60_000;
const SETTLE_MS = 10_000;
/** A gateway that has not reported for this long is given up. */
const SILENCE_MS = 10_000;

/** A gateway's process with its quiet tenant. */
class Subject {
  quiet = new QuietTenant();
  peaks = {};
  #reportedAt = performance.now();

  constructor(env) {
    const onReport = ({ peaks }) => this.#raise(peaks);
    const execArgv = ['--max-old-space-size=512', '--expose-gc'];
    this.gateway = new Child('gateway-process.mjs', { env, execArgv, onReport });
  }

  async start(quietUrl) {
    this.port = await this.gateway.ask('listen');
    await this.gateway.ask('setServer', { tenant: 'quiet', config: { url: quietUrl } });
    await this.quiet.start(this.port);
    await sleep(WARM_UP_MS);
    this.atStart = { sockets: await this.#fewestSockets(), bytes: await this.gateway.ask('heldBytes') };
    const { firstFailure } = this.quiet.take();
    if (firstFailure) throw new Error(`A quiet call failed with no load: ${firstFailure}`);
  }

  /** How many more sockets and bytes the gateway holds than at its start, once those have returned or time is up. */
  async leftOver() {
    const deadline = performance.now() + SETTLE_MS;
    const isLate = () => performance.now() > deadline;
    while ((await this.gateway.ask('managers')) > 1 && !isLate()) await sleep(100);
    for (;;) {
      const left = { sockets: (await this.#fewestSockets()) - this.atStart.sockets, bytes: await this.heldBytes() };
      if (hasReturned(left) || isLate()) return left;
      await sleep(1000);
    }
  }

  async heldBytes() {
    return (await this.gateway.ask('heldBytes')) - this.atStart.bytes;
  }

  /** Resolves when the process has died or stopped reporting, or when `signal` aborts. */
  async lost(signal) {
    while (this.gateway.isAlive && !signal.aborted) {
      const silence = performance.now() - this.#reportedAt;
      if (silence > SILENCE_MS) return this.#raise({ gap: silence, block: silence });
      await sleep(100);
    }
  }

  stop() {
    this.quiet.stop();
    return this.gateway.stop();
  }

  /** The quiet tenant's sockets come and go, so this is the least of several counts. */
  async #fewestSockets() {
    const counts = [];
    while (counts.length < 5) counts.push(await sleep(50).then(() => this.gateway.ask('sockets')));
    return Math.min(...counts);
  }

  #raise(peaks) {
    this.#reportedAt = performance.now();
    for (const [name, value] of Object.entries(peaks)) this.peaks[name] = Math.max(this.peaks[name] ?? 0, value);
  }
}

async function runInput(name, subject, env) {
  const input = INPUTS[name];
  const { gateway, quiet, port } = subject;
  const noisy = new Child('noisy-process.mjs', { env });
  const tenant = name.replaceAll('-', '_');
  const result = { name, input };
  const began = performance.now();

  async function load() {
    const url = await noisy.ask('startServer', name);
    await gateway.ask('setServer', { tenant, config: { url, ...input.config } });
    quiet.hasNewcomers = true;
    await noisy.ask('run', { name, port, tenant });
    quiet.hasNewcomers = false;
    if (input.maxHeldBytes) result.heldBytes = await subject.heldBytes();
    await noisy.ask('leave');
    result.left = await subject.leftOver();
  }

  const ended = new AbortController();
  subject.peaks = {};
  quiet.take();
  try {
    const lost = subject.lost(ended.signal).then(() => 'The gateway stopped answering.');
    const loaded = load().catch(({ message }) => message.split('\n')[0]);
    const failure = await within(INPUT_TIMEOUT_MS, Promise.race([loaded, lost]), 'The input did not end in time.');
    // A client notices that the process has died before its exit is reported.
    if (failure) await within(1000, gateway.closed);
    const death = gateway.isAlive
      ? undefined
      : (/FATAL ERROR.*|\w*Error: .*/.exec(gateway.stderr)?.[0] ?? 'It exited.');
    const seconds = (performance.now() - began) / 1000;
    const tally = await noisy.ask('tally');
    return { ...result, failure, death, seconds, tally, peaks: { ...subject.peaks }, quiet: quiet.take() };
  } finally {
    ended.abort();
    await noisy.stop();
  }
}

/** Resolves to Markdown, and whether every target holds. The inputs share one process until one of them fails. */
export async function runTenants(names, given) {
  const env = { ...given, STATE_DIR: mkdtempSync(join(tmpdir(), 'patchbay-bench-')) };
  const stdio = ['ignore', 'pipe', 'inherit'];
  const quietServer = spawn(process.execPath, [QUIET_SERVER, '--http', 'json', '--ticket'], { env, stdio });
  const results = [];
  let subject;
  try {
    const quietUrl = String(await once(quietServer.stdout, 'data')).trim();
    for (const name of names) {
      if (!subject) await (subject = new Subject(env)).start(quietUrl);
      results.push(await runInput(name, subject, env));
      const faults = faultsOf(results.at(-1));
      console.error(`tenants, ${name}: ${faults.join(' ') || 'holds'}`);
      if (faults.length === 0) continue;
      await subject.stop();
      subject = undefined;
    }
  } finally {
    await subject?.stop();
    quietServer.kill();
    rmSync(env.STATE_DIR, { recursive: true, force: true });
  }
  return { text: report(results), holds: results.every((result) => faultsOf(result).length === 0) };
}
