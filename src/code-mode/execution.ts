import { AsyncResource } from 'node:async_hooks';
import { setMaxListeners } from 'node:events';
import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import { type ErrorCode, type ErrorDetails, messageOf, PatchbayError } from '../contracts/errors.js';
import { MAX_TIMER_MS, onAbort } from '../support/async/waiting.js';
import { isDeeplyNested } from '../support/json/deep-json.js';
import { publicMessageOf } from '../support/secrets/public-message.js';
import { printable } from '../support/text/text.js';
import { CallHistory, codeOf, serverOf } from './call-history.js';
import { sizeOf } from './data-size.js';
import { flatten } from './flatten.js';
import { installCommand } from './install-command.js';
import {
  type CallRequest,
  type CallResponse,
  type LimitName,
  type Program,
  type ProgramLimits,
  roomOf,
  type WorkerMessage,
} from './messages.js';
import { ProgramError, type ProgramResult, pathOf } from './program-result.js';
import { ProgramMedia, textOf, valueOf } from './tool-results.js';
import { releaseWorker, takeWorker } from './worker-pool.js';

export type CallTool = (request: CallRequest, signal: AbortSignal) => Promise<CallToolResult>;

/** Extra time for compiling, which is slow in a new thread and is not part of the program's running time. */
const COMPILE_GRACE_MS = 2000;
const MIN_CHECK_MS = 10;
const LIMIT_MESSAGES: Record<LimitName, (limits: ProgramLimits) => string> = {
  timeout: ({ timeout }) => `It ran for more than ${timeout} ms, its "timeout". Look for an endless loop.`,
  memoryBytes: ({ memoryBytes }) => `It ran out of memory: "memoryBytes" is ${memoryBytes}. Hold less data at once.`,
  maxCalls: ({ maxCalls }) => `It tried to make more than ${maxCalls} calls, its "maxCalls".`,
  maxOutputChars: ({ maxOutputChars }) =>
    `Its output is over ${maxOutputChars} characters, its "maxOutputChars". Log and return only what is needed.`,
  stack: () => 'Stack overflow: its recursion or nesting is too deep.',
};

/** The main thread's side of one running program. It makes the program's tool calls, and terminates it when needed. */
export function execute(program: Program, callTool: CallTool, signal?: AbortSignal): Promise<ProgramResult> {
  const { limits } = program;
  const worker = takeWorker();
  const ended = new AbortController();
  const history = new CallHistory();
  /** The size of each response that waits in the worker's queue, by id. Together they must fit the program's memory. */
  const untaken = new Map<number, number>();
  const programMedia = new ProgramMedia(limits);
  const logs: string[] = [];
  let watchdog: NodeJS.Timeout | undefined;
  let finish: (outcome: ProgramResult | PatchbayError) => void;

  function receive(message: WorkerMessage): void {
    switch (message.type) {
      case 'compiling':
        return watch(busyMs() + limits.timeout + COMPILE_GRACE_MS);
      case 'started':
        return watch(busyMs() + limits.timeout);
      case 'call':
        return void call(message);
      case 'taken':
        return void untaken.delete(message.id);
      case 'log':
        return void logs.push(message.text);
      case 'exceeded':
        return exceed(message.limit, message.line);
      case 'returned': {
        const { value } = message;
        const { media, notes } = programMedia.select([value, ...logs]);
        return end({ value, logs: [...logs, ...notes], ...(media.length > 0 && { media }) }, 'reuse');
      }
      case 'threw': {
        const cause = history.errors.get(message.callId);
        const code = history.errors.has(message.callId) ? codeOf(cause) : 'INVALID_ARGUMENTS';
        return fail(code, printable(message.message), { line: message.line, cause, server: serverOf(cause) }, 'reuse');
      }
    }
  }

  async function call(request: CallRequest): Promise<void> {
    const { id, server, tool } = request;
    history.begin(request);
    let result: CallToolResult;
    try {
      result = await callTool(request, ended.signal);
    } catch (error) {
      history.end(id, 'failed');
      return refuse(id, error);
    }
    history.end(id, result.isError ? 'tool-error' : 'ok');
    if (ended.signal.aborted) return;
    try {
      programMedia.add(pathOf(server, tool), result);
      if (!result.isError) return settle({ id, value: valueOf(result) });
      const message = textOf(result) || 'The tool reported an error.';
      refuse(id, new PatchbayError('SERVER_ERROR', message, { server }), result.structuredContent);
    } catch (cause) {
      // The program is ended, because it could mistake an error here for a failed call and repeat the call.
      const reason = `${pathOf(server, tool)} ran, but its result is not data that a program can take.`;
      fail('INVALID_RESULT', reason, { cause, server });
    }
  }

  /** The program gets only the error's public message, since it can pass that on to the model. */
  function refuse(id: number, error: unknown, structuredContent?: unknown): void {
    history.addError(id, error);
    settle({ id, error: { code: codeOf(error), message: publicMessageOf(error), structuredContent } });
  }

  function settle(response: CallResponse): void {
    if (ended.signal.aborted) return;
    const { id, error } = response;
    const room = [...untaken.values()].reduce((left, size) => left - size, roomOf(limits));
    const size = sizeOf(response, room);
    if (size > room) return exceed('memoryBytes');
    untaken.set(id, size);
    const shallow = { id, error: error && { code: error.code, message: error.message } };
    worker.postMessage(isDeeplyNested(response) ? { ...shallow, nodes: flatten(response) } : response);
  }

  /** The time that the worker has spent running. Waiting for a tool call does not count. */
  const busyMs = (): number => worker.performance.eventLoopUtilization().active;

  /** Enforces the timeout from the main thread, since QuickJS cannot interrupt its own long operations. */
  function watch(deadline: number): void {
    clearTimeout(watchdog);
    const left = deadline - busyMs();
    if (left <= 0) return exceed('timeout');
    watchdog = setTimeout(() => watch(deadline), Math.min(Math.max(left, MIN_CHECK_MS), MAX_TIMER_MS));
  }

  function exceed(limit: LimitName, line?: number): void {
    fail(limit === 'timeout' ? 'TIMEOUT' : 'TOO_LARGE', LIMIT_MESSAGES[limit](limits), { line });
  }

  function crash(cause: NodeJS.ErrnoException): void {
    const isPeerMissing = cause.code?.endsWith('MODULE_NOT_FOUND');
    if (!isPeerMissing) return fail('INVALID_ARGUMENTS', `The engine stopped: ${messageOf(cause)}`, { cause });
    const message = `Code mode needs three optional packages. Run: ${installCommand()}`;
    end(new PatchbayError('INVALID_CONFIG', message, { cause }));
  }

  function fail(code: ErrorCode, reason: string, details: ErrorDetails & { line?: number }, thread?: 'reuse'): void {
    const { notes } = programMedia.select([]);
    end(new ProgramError(code, reason, { ...details, calls: [...history.calls], logs: [...logs, ...notes] }), thread);
  }

  function end(outcome: ProgramResult | PatchbayError, thread?: 'reuse'): void {
    if (ended.signal.aborted) return;
    finish(outcome);
    ended.abort();
    if (thread === 'reuse') releaseWorker(worker);
    else void worker.terminate();
  }

  return new Promise((resolve, reject) => {
    finish = (outcome) => (outcome instanceof Error ? reject(outcome) : resolve(outcome));
    setMaxListeners(0, ended.signal);
    const listeners = Object.entries({
      // Bound, because a worker's events run in the async context of whoever started it, who may be another caller.
      message: AsyncResource.bind(receive),
      messageerror: () => exceed('stack'),
      error: crash,
      exit: () => crash(new Error('Its thread has ended.')),
    });
    for (const [event, listener] of listeners) worker.on(event, listener);
    worker.postMessage(program);
    const stopWatching = onAbort(signal, () => fail('ABORTED', 'It was aborted.', { cause: signal?.reason }));
    onAbort(ended.signal, () => {
      stopWatching();
      clearTimeout(watchdog);
      for (const [event, listener] of listeners) worker.off(event, listener);
    });
  });
}
