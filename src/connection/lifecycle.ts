import type { PatchbayError } from '../contracts/errors.js';
import type { ServerStatus } from '../contracts/events.js';
import { backoffMs, delay, ignore } from '../support/waiting.js';
import { Deadline } from '../protocol/deadline.js';
import { Launch } from './launch.js';
import type { ServerContext } from './server-context.js';

/** A caller sits out a backoff up to this long. Past it, the server is in a crash loop and the call fails at once. */
const LONGEST_PAUSE_MS = 1000;
/** A launch that lasted this long was not part of a crash loop. */
const STABLE_MS = 10_000;

type State =
  | { readonly kind: 'idle' }
  | { readonly kind: 'connecting'; readonly launch: Launch; readonly ready: Promise<Launch> }
  | { readonly kind: 'ready'; readonly launch: Launch; readonly since: number }
  | { readonly kind: 'failed'; readonly error: PatchbayError };

export interface LifecycleHooks {
  /** Opens a launch and makes it fit for use. `lost` is to be called if its session ends by itself. */
  prepare(launch: Launch, lost: (reason: PatchbayError) => void): Promise<void>;
  /** The launch that was being prepared or used no longer is. */
  release(): void;
  stateChanged(): void;
}

/** Gives one server at most one current launch, which all callers share, and spaces out the attempts after a failure. */
export class Lifecycle {
  readonly #server: ServerContext;
  readonly #hooks: LifecycleHooks;
  /** Launches that are still closing. */
  readonly #ending = new Set<Launch>();
  #state: State = { kind: 'idle' };
  #previousLaunchEnded: Promise<void> | undefined;
  #failures = 0;
  #retryAt = 0;

  constructor(server: ServerContext, hooks: LifecycleHooks) {
    this.#server = server;
    this.#hooks = hooks;
  }

  get status(): ServerStatus {
    const state = this.#state;
    return { name: this.#server.name, state: state.kind, ...(state.kind === 'failed' && { error: state.error }) };
  }

  get state(): State['kind'] {
    return this.#state.kind;
  }

  /** The launch that is connecting or ready. */
  get current(): Launch | undefined {
    return 'launch' in this.#state ? this.#state.launch : undefined;
  }

  get ready(): Launch | undefined {
    return this.#state.kind === 'ready' ? this.#state.launch : undefined;
  }

  /** How long the backoff has still to run. */
  get pauseMs(): number {
    return Math.max(0, this.#retryAt - performance.now());
  }

  /** Resolves when all that the next launch must wait for has ended. */
  get previousLaunchEnded(): Promise<void> | undefined {
    return this.#previousLaunchEnded;
  }

  /** Puts off the next launch: a stopped child may hold a port or a lock file until it is gone. */
  waitFor(...endings: (Promise<void> | undefined)[]): void {
    this.#previousLaunchEnded = Promise.all([this.#previousLaunchEnded, ...endings]).then(ignore);
  }

  /** `now` skips the backoff, for a user who asks for a connection outright. */
  async connect(when: 'now' | 'after-backoff'): Promise<Launch> {
    const state = this.#state;
    if (state.kind === 'ready') return state.launch;
    if (state.kind === 'connecting') return state.ready;
    const pauseMs = when === 'now' ? 0 : this.pauseMs;
    if (state.kind === 'failed' && pauseMs > LONGEST_PAUSE_MS) {
      const message = `It keeps failing, and will be tried again in ${Math.ceil(pauseMs / 1000)} s. ${state.error.message}`;
      throw this.#server.error(
        state.error.code === 'AUTH_REQUIRED' ? 'AUTH_REQUIRED' : 'CONNECT_FAILED',
        message,
        state.error,
      );
    }
    const launch = new Launch(this.#server);
    const ready = this.#establish(launch, pauseMs);
    this.#enter({ kind: 'connecting', launch, ready });
    return ready;
  }

  /** The server has answered a request, so it is not in a crash loop. */
  noteAnswer(): void {
    this.#failures = 0;
  }

  /** Fails all that is under way with `reason`, and resolves when no launch is left. */
  async stop(reason: PatchbayError): Promise<void> {
    const state = this.#state;
    if ('launch' in state) this.#end(state.launch, state.launch.close(reason));
    this.waitFor(...[...this.#ending].map((launch) => launch.close(reason)));
    this.#failures = 0;
    this.#retryAt = 0;
    if (state.kind !== 'idle') this.#enter({ kind: 'idle' });
    await this.#previousLaunchEnded;
  }

  /** Lets the requests under way finish on this launch, and gives later ones a new one. */
  retire(reason: PatchbayError): void {
    const launch = this.ready;
    if (!launch) return;
    this.#end(launch, launch.retire(reason));
    this.#enter({ kind: 'idle' });
  }

  async #establish(launch: Launch, pauseMs: number): Promise<Launch> {
    const server = this.#server;
    const { connectTimeout } = server.settings;
    let deadline: Deadline | undefined;
    let loss: PatchbayError | undefined;
    try {
      await this.#previousLaunchEnded;
      if (pauseMs > 0) await delay(pauseMs, launch.signal);
      deadline = new Deadline(server.clock, connectTimeout, Infinity, () => {
        const message = `It did not connect within its timeout of ${connectTimeout} ms. Check that it speaks MCP, or raise "connectTimeout".`;
        void launch.close(server.error('TIMEOUT', message));
      });
      await this.#hooks.prepare(launch, (reason) => {
        loss ??= reason;
        if (this.ready === launch) this.#lose(launch, reason);
      });
      launch.signal.throwIfAborted();
      if (loss) throw loss;
    } catch (thrown) {
      const error = this.#connectError(launch.signal.aborted ? launch.signal.reason : (loss ?? thrown));
      if (this.#isConnecting(launch)) this.#hooks.release();
      await launch.close(error);
      if (this.#isConnecting(launch)) this.#fail(error);
      throw error;
    } finally {
      deadline?.stop();
    }
    this.#enter({ kind: 'ready', launch, since: performance.now() });
    return launch;
  }

  #isConnecting(launch: Launch): boolean {
    return this.#state.kind === 'connecting' && this.#state.launch === launch;
  }

  #connectError(thrown: unknown): PatchbayError {
    const error = this.#server.expose(thrown, 'CONNECT_FAILED');
    const isOfARequest = ['SERVER_ERROR', 'OUTCOME_UNKNOWN', 'INVALID_RESULT'].includes(error.code);
    return isOfARequest ? this.#server.recode(error, 'CONNECT_FAILED') : error;
  }

  #lose(launch: Launch, reason: PatchbayError): void {
    const error = this.#connectError(reason);
    if (this.#state.kind === 'ready' && performance.now() - this.#state.since > STABLE_MS) this.#failures = 0;
    this.#server.logger.warn(`The connection is lost, and the next call will make a new one. ${reason.message}`);
    this.#end(launch, launch.retire(error));
    this.#fail(error);
  }

  #fail(error: PatchbayError): void {
    // The first failure costs no wait: most are a single crash or an expired session.
    this.#retryAt = performance.now() + (this.#failures === 0 ? 0 : backoffMs(this.#failures));
    this.#failures++;
    this.#enter({ kind: 'failed', error });
  }

  #end(launch: Launch, closed: Promise<void>): void {
    this.#hooks.release();
    this.#ending.add(launch);
    void closed.then(() => this.#ending.delete(launch));
  }

  #enter(state: State): void {
    this.#state = state;
    this.#hooks.stateChanged();
  }
}
