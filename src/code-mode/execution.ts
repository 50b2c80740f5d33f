import { AsyncResource } from 'node:async_hooks';
import { setMaxListeners } from 'node:events';
import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import { type ErrorCode, type ErrorDetails, messageOf, PatchbayError } from '../contracts/errors.js';
import { isDeeplyNested } from '../support/json/deep-json.js';
import { flatten } from './flatten.js';
import { publicMessageOf } from '../support/secrets/public-message.js';
import { printable } from '../support/text/text.js';
import { ignore, MAX_TIMER_MS, onAbort } from '../support/async/waiting.js';
import type {
  CallRequest,
  HostMessage,
  LimitName,
  ProgramLimits,
  Program,
  CallResponse,
  WorkerMessage,
} from './messages.js';
import { type ProgramCall, ProgramError, type ProgramResult, pathOf } from './program-result.js';
import { ProgramMedia, textOf, valueOf } from './tool-results.js';
import { releaseWorker, takeWorker } from './worker-pool.js';

export type CallTool = (request: CallRequest, signal: AbortSignal) => Promise<CallToolResult>;

/** Extra time for compiling, which is slow in a new thread and is not part of the program's running time. */
const COMPILE_GRACE_MS = 2000;
const MIN_CHECK_MS = 10;
const PEERS = 'quickjs-emscripten-core @jitl/quickjs-wasmfile-release-sync sucrase';
const LIMIT_MESSAGES: Record<LimitName, (limits: ProgramLimits) => string> = {
  timeout: ({ timeout }) => `It ran for more than ${timeout} ms, its "timeout". Look for an endless loop.`,
  memoryBytes: ({ memoryBytes }) => `It ran out of memory: "memoryBytes" is ${memoryBytes}. Hold less data at once.`,
  maxCalls: ({ maxCalls }) => `It tried to make more than ${maxCalls} calls, its "maxCalls".`,
  maxOutputChars: ({ maxOutputChars }) =>
    `Its output is over ${maxOutputChars} characters, its "maxOutputChars". Log and return only what is needed.`,
  stack: () => 'Stack overflow: its recursion or nesting is too deep.',
};

/** The main thread's side of one running program. It makes the program's tool calls, and terminates it when needed. */
export class Execution {
  readonly result: Promise<ProgramResult>;
  readonly #worker = takeWorker();
  readonly #limits: ProgramLimits;
  readonly #callTool: CallTool;
  readonly #ended = new AbortController();
  readonly #calls: ProgramCall[] = [];
  readonly #errors = new Map<number | undefined, unknown>();
  readonly #media: ProgramMedia;
  readonly #logs: string[] = [];
  #resolve: (result: ProgramResult) => void = ignore;
  #reject: (error: PatchbayError) => void = ignore;
  #watchdog: NodeJS.Timeout | undefined;

  constructor(program: Program, callTool: CallTool, signal: AbortSignal | undefined) {
    this.#limits = program.limits;
    this.#callTool = callTool;
    this.#media = new ProgramMedia(program.limits.memoryBytes, program.limits.maxOutputChars);
    this.result = new Promise((resolve, reject) => ([this.#resolve, this.#reject] = [resolve, reject]));
    setMaxListeners(0, this.#ended.signal);
    const listeners = Object.entries({
      // Bound, because a worker's events run in the async context of whoever started it, who may be another caller.
      message: AsyncResource.bind((message: WorkerMessage) => this.#receive(message)),
      messageerror: () => this.#exceed('stack'),
      error: (error: NodeJS.ErrnoException) => this.#crash(error),
      exit: () => this.#crash(new Error('Its thread has ended.')),
    });
    for (const [event, listener] of listeners) this.#worker.on(event, listener);
    this.#send({ type: 'run', ...program });
    const stopWatching = onAbort(signal, () => this.#fail('ABORTED', 'It was aborted.', { cause: signal?.reason }));
    onAbort(this.#ended.signal, () => {
      stopWatching();
      clearTimeout(this.#watchdog);
      for (const [event, listener] of listeners) this.#worker.off(event, listener);
    });
  }

  #receive(message: WorkerMessage): void {
    switch (message.type) {
      case 'compiling':
        return this.#watch(this.#busyMs() + this.#limits.timeout + COMPILE_GRACE_MS);
      case 'started':
        return this.#watch(this.#busyMs() + this.#limits.timeout);
      case 'call':
        return void this.#call(message);
      case 'log':
        return void this.#logs.push(message.text);
      case 'exceeded':
        return this.#exceed(message.limit, message.line);
      case 'returned': {
        const { value } = message;
        const { media, notes } = this.#media.select([value, ...this.#logs]);
        this.#resolve({ value, logs: [...this.#logs, ...notes], ...(media.length > 0 && { media }) });
        return this.#end('reuse');
      }
      case 'threw': {
        const cause = this.#errors.get(message.callId);
        const server = cause instanceof PatchbayError ? cause.server : undefined;
        const code = this.#errors.has(message.callId) ? codeOf(cause) : 'INVALID_ARGUMENTS';
        return this.#fail(code, printable(message.message), { line: message.line, cause, server }, 'reuse');
      }
    }
  }

  async #call(request: CallRequest): Promise<void> {
    const { id, server, tool, args } = request;
    const record = (outcome: ProgramCall['outcome']): void => void (this.#calls[id] = { server, tool, args, outcome });
    // The program gets only the error's public message, since it can pass that on to the model.
    const refuse = (error: unknown, structuredContent?: unknown): void => {
      this.#errors.set(id, error);
      this.#settle({ id, error: { code: codeOf(error), message: publicMessageOf(error), structuredContent } });
    };
    record('cancelled');
    let result: CallToolResult;
    try {
      result = await this.#callTool(request, this.#ended.signal);
    } catch (error) {
      record('failed');
      return refuse(error);
    }
    record(result.isError ? 'tool-error' : 'ok');
    try {
      this.#media.add(pathOf(server, tool), result);
      if (!result.isError) return this.#settle({ id, value: valueOf(result) });
      const message = textOf(result) || 'The tool reported an error.';
      refuse(new PatchbayError('SERVER_ERROR', message, { server }), result.structuredContent);
    } catch (cause) {
      // The program is ended, because it could mistake an error here for a failed call and repeat the call.
      const reason = `${pathOf(server, tool)} ran, but its result is not data that a program can take.`;
      this.#fail('INVALID_RESULT', reason, { cause, server });
    }
  }

  #settle(settlement: CallResponse): void {
    if (!isDeeplyNested(settlement)) return this.#send({ type: 'settle', ...settlement });
    const { id, error } = settlement;
    const shallowError = error && { code: error.code, message: error.message };
    this.#send({ type: 'settle', id, error: shallowError, nodes: flatten(settlement) });
  }

  /** Enforces the timeout from the main thread, since QuickJS cannot interrupt its own long operations. */
  #watch(deadline: number): void {
    clearTimeout(this.#watchdog);
    const left = deadline - this.#busyMs();
    if (left <= 0) return this.#exceed('timeout');
    this.#watchdog = setTimeout(() => this.#watch(deadline), Math.min(Math.max(left, MIN_CHECK_MS), MAX_TIMER_MS));
  }

  /** The time that the worker has spent running. Waiting for a tool call does not count. */
  #busyMs(): number {
    return this.#worker.performance.eventLoopUtilization().active;
  }

  #send(message: HostMessage): void {
    if (!this.#ended.signal.aborted) this.#worker.postMessage(message);
  }

  #exceed(limit: LimitName, line?: number): void {
    this.#fail(limit === 'timeout' ? 'TIMEOUT' : 'TOO_LARGE', LIMIT_MESSAGES[limit](this.#limits), { line });
  }

  #crash(cause: NodeJS.ErrnoException): void {
    if (!cause.code?.endsWith('MODULE_NOT_FOUND')) {
      return this.#fail('INVALID_ARGUMENTS', `The engine stopped: ${messageOf(cause)}`, { cause });
    }
    const message = `Code mode needs three optional packages. Run: npm install ${PEERS} (${cause.message})`;
    this.#reject(new PatchbayError('INVALID_CONFIG', message, { cause }));
    this.#end('terminate');
  }

  #fail(code: ErrorCode, reason: string, details: ErrorDetails & { line?: number }, worker?: 'reuse'): void {
    if (this.#ended.signal.aborted) return;
    const logs = [...this.#logs, ...this.#media.select([]).notes];
    this.#reject(new ProgramError(code, reason, { ...details, calls: [...this.#calls], logs }));
    this.#end(worker ?? 'terminate');
  }

  #end(worker: 'reuse' | 'terminate'): void {
    this.#ended.abort();
    if (worker === 'reuse') releaseWorker(this.#worker);
    else void this.#worker.terminate();
  }
}

const codeOf = (error: unknown): ErrorCode => (error instanceof PatchbayError ? error.code : 'SERVER_ERROR');
