import { PatchbayError } from '../contracts/errors.js';
import type { ServerStatus } from '../contracts/events.js';
import { nextFreeTurn } from '../support/async/slices.js';
import { backoffMs, delay, ignore } from '../support/async/waiting.js';
import { REQUEST_ERRORS } from '../protocol/connect-steps.js';
import { Deadline } from '../protocol/deadline.js';
import { ConnectionAttempt } from './connection-attempt.js';
import type { ServerContext } from './server-context.js';

/** A caller waits for a backoff of up to this long. A longer one means a crash loop, and the call fails at once. */
const MAX_BACKOFF_WAIT_MS = 1000;
/** An attempt that lasted this long was not part of a crash loop. */
const STABLE_MS = 10_000;

type LifecycleState =
  | { readonly kind: 'idle' }
  | { readonly kind: 'connecting'; readonly attempt: ConnectionAttempt; readonly ready: Promise<ConnectionAttempt> }
  | { readonly kind: 'ready'; readonly attempt: ConnectionAttempt; readonly since: number }
  | { readonly kind: 'failed'; readonly error: PatchbayError };

interface LifecycleHooks {
  /** Opens an attempt and loads its lists. It must call `lost` if the session ends unexpectedly. */
  prepare(attempt: ConnectionAttempt, lost: (reason: PatchbayError) => void): Promise<void>;
  release(): void;
  stateChanged(): void;
}

/** One server's state: at most one current attempt, which all callers share, and the backoff after a failure. */
export class Lifecycle {
  /** Resolves when the previous attempts have ended, so that the next one may start. */
  previousAttemptEnded: Promise<void> | undefined;
  readonly #ending = new Set<ConnectionAttempt>();
  /** For an attempt that was replaced as it connected: the one that its callers get instead. */
  readonly #successors = new WeakMap<ConnectionAttempt, Promise<ConnectionAttempt>>();
  #state: LifecycleState = { kind: 'idle' };
  #failures = 0;
  #retryAt = 0;

  constructor(
    private readonly server: ServerContext,
    private readonly hooks: LifecycleHooks,
  ) {}

  get status(): ServerStatus {
    const state = this.#state;
    return { name: this.server.name, state: state.kind, ...(state.kind === 'failed' && { error: state.error }) };
  }

  get state(): LifecycleState['kind'] {
    return this.#state.kind;
  }

  /** The attempt that is connecting or ready. */
  get current(): ConnectionAttempt | undefined {
    return 'attempt' in this.#state ? this.#state.attempt : undefined;
  }

  get ready(): ConnectionAttempt | undefined {
    return this.#state.kind === 'ready' ? this.#state.attempt : undefined;
  }

  get pauseMs(): number {
    return Math.max(0, this.#retryAt - performance.now());
  }

  /** Delays the next attempt, since a stopped child may hold a port or a lock file until it exits. */
  waitFor(...endings: (Promise<void> | undefined)[]): void {
    this.previousAttemptEnded = Promise.all([this.previousAttemptEnded, ...endings]).then(ignore);
  }

  /** `now` skips the backoff, for an explicit `connect`. */
  async connect(when: 'now' | 'after-backoff'): Promise<ConnectionAttempt> {
    const state = this.#state;
    if (state.kind === 'ready') return state.attempt;
    if (state.kind === 'connecting') return state.ready;
    const pauseMs = when === 'now' ? 0 : this.pauseMs;
    if (state.kind === 'failed' && pauseMs > MAX_BACKOFF_WAIT_MS) {
      const message = `It keeps failing, and will be tried again in ${Math.ceil(pauseMs / 1000)} s. ${state.error.message}`;
      const code = state.error.code === 'AUTH_REQUIRED' ? 'AUTH_REQUIRED' : 'CONNECT_FAILED';
      throw this.server.error(code, message, state.error);
    }
    const attempt = new ConnectionAttempt(this.server);
    const ready = this.#establish(attempt, pauseMs);
    this.#enter({ kind: 'connecting', attempt, ready });
    return ready;
  }

  /** The server has answered a request, so it is not in a crash loop. */
  noteAnswer(): void {
    this.#failures = 0;
  }

  /** Fails the open requests with `reason`, and resolves when no attempt is left. */
  async stop(reason: PatchbayError): Promise<void> {
    const state = this.#state;
    if ('attempt' in state) this.#end(state.attempt, state.attempt.close(reason));
    this.waitFor(...[...this.#ending].map((attempt) => attempt.close(reason)));
    this.#failures = 0;
    this.#retryAt = 0;
    if (state.kind !== 'idle') this.#enter({ kind: 'idle' });
    await this.previousAttemptEnded;
  }

  /** Lets the open requests finish on this attempt, and gives later ones a new one. */
  retire(reason: PatchbayError): void {
    const attempt = this.ready;
    if (!attempt) return;
    this.#end(attempt, attempt.retire(reason));
    this.#enter({ kind: 'idle' });
  }

  /** Like `retire`, but it connects again at once, and also replaces an attempt that is connecting. */
  replace(reason: PatchbayError, keepsTasks: boolean): Promise<ConnectionAttempt> {
    const old = this.current;
    if (!old) return this.connect('now');
    old.keepsTasks = keepsTasks;
    const closed = this.ready ? old.retire(reason) : old.close(reason);
    this.#end(old, closed);
    // Some servers take one connection at a time, so the two overlap only if the old one has work to finish.
    this.waitFor(nextFreeTurn().then(() => (old.isBusy && !old.signal.aborted ? undefined : closed)));
    this.#state = { kind: 'idle' };
    const successor = this.connect('now');
    this.#successors.set(old, successor);
    // If such a server refuses the overlap, it is tried again when it is free.
    const retry = (): unknown => this.state === 'failed' && this.connect('now');
    successor.catch(() => !old.signal.aborted && closed.then(retry)).catch(ignore);
    return successor;
  }

  async #establish(attempt: ConnectionAttempt, pauseMs: number): Promise<ConnectionAttempt> {
    const { server } = this;
    const { connectTimeout } = server.settings;
    let deadline: Deadline | undefined;
    let loss: PatchbayError | undefined;
    try {
      await this.previousAttemptEnded;
      if (pauseMs > 0) await delay(pauseMs, attempt.signal);
      deadline = new Deadline(server.clock, connectTimeout, Infinity, () => {
        void attempt.close(server.error('TIMEOUT', attempt.steps.describeTimeout(connectTimeout)));
      });
      await this.hooks.prepare(attempt, (reason) => {
        loss ??= reason;
        if (this.ready === attempt) this.#lose(attempt, reason);
      });
      attempt.signal.throwIfAborted();
      if (loss) throw loss;
    } catch (thrown) {
      const error = this.#connectError(
        attempt.signal.aborted ? attempt.signal.reason : this.#atStep(attempt, loss ?? thrown),
      );
      if (this.current === attempt) this.hooks.release();
      await attempt.close(error);
      if (this.current === attempt) this.#fail(error);
      return this.#successors.get(attempt) ?? Promise.reject(error);
    } finally {
      deadline?.stop();
    }
    this.#enter({ kind: 'ready', attempt, since: performance.now() });
    return attempt;
  }

  /** An error that names the server already is the connection's own, and says what it is about. */
  #atStep({ steps }: ConnectionAttempt, error: unknown): unknown {
    if (!(error instanceof PatchbayError) || error.server !== undefined) return error;
    return this.server.error(error.code, steps.describe(error), error.cause);
  }

  #connectError(thrown: unknown): PatchbayError {
    const error = this.server.expose(thrown, 'CONNECT_FAILED');
    return REQUEST_ERRORS.includes(error.code) ? this.server.recode(error, 'CONNECT_FAILED') : error;
  }

  #lose(attempt: ConnectionAttempt, reason: PatchbayError): void {
    const error = this.#connectError(reason);
    if (this.#state.kind === 'ready' && performance.now() - this.#state.since > STABLE_MS) this.#failures = 0;
    this.server.logger.warn(`The connection is lost, and the next call will make a new one. ${reason.message}`);
    this.#end(attempt, attempt.retire(error));
    this.#fail(error);
  }

  #fail(error: PatchbayError): void {
    // The first failure has no backoff, since most are a single crash or an expired session.
    this.#retryAt = performance.now() + (this.#failures === 0 ? 0 : backoffMs(this.#failures));
    this.#failures++;
    this.#enter({ kind: 'failed', error });
  }

  #end(attempt: ConnectionAttempt, closed: Promise<void>): void {
    this.hooks.release();
    this.#ending.add(attempt);
    void closed.then(() => this.#ending.delete(attempt));
  }

  #enter(state: LifecycleState): void {
    this.#state = state;
    this.hooks.stateChanged();
  }
}
