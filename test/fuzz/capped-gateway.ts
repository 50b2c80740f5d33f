import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import type { Command, Ports, Usage } from './gateway-process.js';

export interface Caps {
  /** The heap of the whole process. */
  readonly heapMb: number;
  /** The CPU time of one input, on all threads. */
  readonly cpuMs: number;
  /** The CPU time of the event loop between two timers. */
  readonly blockMs: number;
  /** What one input may leave on the heap. */
  readonly leakMb: number;
}

export const CAPS: Caps = { heapMb: 384, cpuMs: 30_000, blockMs: 250, leakMb: 32 };
/** Inputs take about a second. One that is still open after this long has a request that is never answered. */
const MAX_WAIT_MS = 90_000;
const WATCH_MS = 100;

/** A gateway in a process of its own, which is killed when an input takes too much CPU time or memory. */
export class CappedGateway {
  #heapMb: number | undefined;

  private constructor(
    private readonly child: ChildProcess,
    private readonly death: Promise<never>,
    private readonly caps: Caps,
    /** The gateway's warnings, and what Node says of a crash. */
    private readonly stderr: string[],
    readonly ports: Ports,
  ) {}

  static async start(caps = CAPS): Promise<CappedGateway> {
    const execArgv = ['--import=tsx', '--expose-gc', `--max-old-space-size=${caps.heapMb}`];
    const child = fork(new URL('./gateway-process.ts', import.meta.url), { execArgv, silent: true });
    const stderr: string[] = [];
    child.stderr?.on('data', (chunk: Buffer) => stderr.push(String(chunk)));
    const death = once(child, 'close').then(() =>
      Promise.reject(new Error(`The gateway died: ${stderr.join('').slice(0, 3000)}`)),
    );
    const [ports] = (await Promise.race([once(child, 'message'), death])) as [Ports];
    return new CappedGateway(child, death, caps, stderr, ports);
  }

  /** Runs one input against a new manager with these WebSocket servers. It rejects if that passes a cap. */
  async run(servers: Record<string, string>, input: () => Promise<unknown>, search = false): Promise<Usage> {
    const { blockMs, leakMb } = this.caps;
    const usage = await this.#capped(async () => {
      await this.send({ kind: 'open', servers, search });
      await input();
      return (await this.send({ kind: 'close' })) as Usage;
    });
    const leak = usage.heapMb - (this.#heapMb ?? usage.heapMb);
    this.#heapMb = usage.heapMb;
    if (usage.longestBlockMs > blockMs)
      throw new Error(`The event loop was held for ${Math.round(usage.longestBlockMs)} ms.`);
    if (leak > leakMb) throw new Error(`${Math.round(leak)} MB stayed on the heap.`);
    return usage;
  }

  async send(command: Command): Promise<unknown> {
    this.child.send(command);
    return ((await once(this.child, 'message')) as unknown[])[0];
  }

  stop(): void {
    this.child.kill('SIGKILL');
  }

  async #capped<T>(work: () => Promise<T>): Promise<T> {
    this.stderr.length = 0;
    const start = this.#cpuMs();
    const deadline = performance.now() + MAX_WAIT_MS;
    let timer: NodeJS.Timeout | undefined;
    const exceeded = new Promise<never>((_, reject) => {
      timer = setInterval(() => {
        if (this.#cpuMs() - start > this.caps.cpuMs)
          reject(new Error(`It took over ${this.caps.cpuMs} ms of CPU time.`));
        else if (performance.now() > deadline) reject(new Error('A request was never answered.'));
      }, WATCH_MS);
    });
    try {
      return await Promise.race([work(), exceeded, this.death]);
    } catch (error) {
      // A client may see the broken connection before the exit is reported.
      await Promise.race([this.death, new Promise((resolve) => setTimeout(resolve, WATCH_MS))]);
      this.stop();
      throw new Error(`${(error as Error).message} ${this.stderr.join('').slice(0, 1000)}`, { cause: error });
    } finally {
      clearInterval(timer);
    }
  }

  /** Without `/proc`, the clock stands in for the CPU time. */
  #cpuMs(): number {
    if (process.platform !== 'linux') return performance.now();
    if (this.child.exitCode !== null || this.child.signalCode !== null) return 0;
    const [user, system] = readFileSync(`/proc/${this.child.pid}/stat`, 'latin1').split(') ')[1]!.split(' ').slice(11);
    return 10 * (Number(user) + Number(system));
  }
}
