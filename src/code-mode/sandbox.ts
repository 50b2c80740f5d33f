import { randomUUID } from 'node:crypto';
import type { QuickJSContext, QuickJSHandle } from 'quickjs-emscripten-core';
import { LinkedList } from '../support/async/linked-list.js';
import { truncate } from '../support/text/text.js';
import { missingVariableIn, pathAdvice, spellingAdvice, withResultAdvice } from './advice.js';
import { type CompiledProgram, CompileError, compile, lineIn } from './compile.js';
import { escapedLength, sizeOf, sizeOfParsed } from './data-size.js';
import { type Ending, notesOf, STUCK, VALUE_CHANGED } from './ending.js';
import { createEngine } from './engine.js';
import { callLocale } from './locale.js';
import {
  type CallRequest,
  type CallResponse,
  type LimitName,
  type Program,
  type ProgramLimits,
  roomOf,
  type WorkerMessage,
} from './messages.js';
import { PRELUDE } from './prelude.js';

type FinalMessage = Extract<WorkerMessage, { type: 'returned' | 'threw' }>;

type PreludeEnding = Omit<Ending, 'calls' | 'hasValue'>;

/** An error as the prelude reports it. `rejections` counts the unhandled rejections, if this is the first one. */
interface ThrownError {
  readonly message: string;
  readonly stack: string;
  readonly callId?: number;
  readonly rejections?: number;
}

const MAX_MESSAGE_CHARS = 4000;
/** Each call in flight may hold a socket and a result in the host. Further ones wait here, in order. */
const MAX_CALLS_IN_FLIGHT = 32;
/** Longer than any real name. The host keeps each call's names, and compares an unknown one with all that it knows. */
const MAX_NAME_CHARS = 1000;
/** The length of `{"value":}`, in which the prelude wraps what is returned. */
const WRAPPER_CHARS = 10;
const ENGINE_ERRORS = new Map<string, LimitName>([
  ['InternalError: stack overflow', 'stack'],
  ['SyntaxError: stack overflow', 'stack'],
  ['InternalError: out of memory', 'memoryBytes'],
  ['InternalError: string too long', 'memoryBytes'],
]);

/** The worker thread's side of one running program. It enforces every limit except the timeout. */
export class Sandbox {
  readonly #marker = randomUUID();
  /** The size of each pending call, by id. These count towards `memoryBytes`, since the host holds them. */
  readonly #pending = new Map<number, number>();
  /** The pending calls that have yet to be sent. */
  readonly #queued = new LinkedList<CallRequest>();
  #engine!: QuickJSContext;
  #prelude!: QuickJSHandle;
  #program!: CompiledProgram;
  #names!: Program['names'];
  #calls = 0;
  /** Advice on a ReferenceError that the program caught, and then logged or returned. */
  #caughtAdvice: string | undefined;
  #callsInFlight = 0;
  #pendingBytes = 0;
  #outputChars = 0;
  #ending: FinalMessage | undefined;
  #isOver = false;

  constructor(
    private readonly limits: ProgramLimits,
    private readonly post: (message: WorkerMessage) => void,
  ) {}

  async run({ code, names }: Program): Promise<void> {
    const engine = await createEngine(this.limits.memoryBytes, () => this.#exceed('memoryBytes'));
    this.#engine = engine;
    this.#names = names;
    this.#advance(() => {
      const setUp = engine.unwrapResult(engine.evalCode(PRELUDE, 'prelude', { type: 'global' }));
      const texts = [this.#marker, JSON.stringify(names)].map((text) => engine.newString(text));
      this.#prelude = engine.unwrapResult(engine.callFunction(setUp, engine.undefined, this.#host(), ...texts));
      engine.runtime.setInterruptHandler(() => this.#mustStop());
      this.post({ type: 'compiling' });
      this.#program = compile(engine, code);
      this.post({ type: 'started' });
      this.#invoke('run', this.#program.run, this.#program.body.hasImplicitValue ? engine.true : engine.false);
    });
  }

  settle(response: CallResponse): void {
    if (this.#isOver) return;
    this.post({ type: 'taken', id: response.id });
    // The engine holds the JSON at least twice. If that cannot fit, even printing it could fill this thread's heap.
    const room = roomOf(this.limits);
    if (sizeOf(response, room, (text) => 2 * escapedLength(text)) > room) return this.#exceed('memoryBytes');
    this.#callsInFlight--;
    this.#pendingBytes -= this.#pending.get(response.id) ?? 0;
    this.#pending.delete(response.id);
    this.#advance(() => {
      if (this.#hasReturnedValue() && response.error) {
        this.#log(`A call failed after the program had returned: ${response.error.message}`);
      }
      const json = JSON.stringify(response, (_, part: unknown) =>
        typeof part === 'bigint' ? `${this.#marker}${part}` : part,
      );
      const text = this.#engine.newString(json);
      if (!this.#isOver) this.#invoke('settle', text);
      this.#sendQueued();
    });
  }

  /** Runs the program until it has to wait, and reports its result if it has finished. */
  #advance(enter: () => void): void {
    try {
      enter();
      const { runtime } = this.#engine;
      while (!this.#mustStop() && runtime.hasPendingJob()) runtime.executePendingJobs(1).dispose();
      // Checks for unhandled rejections only at the end, since a program may await a promise after it has rejected.
      if (!this.#mustStop() && this.#pending.size === 0) this.#invoke('finish');
    } catch (error) {
      // Some recursion in QuickJS overflows the thread's stack before QuickJS's own stack limit is reached.
      if (error instanceof RangeError) this.#exceed('stack');
      else if (error instanceof CompileError) this.#threw(error.message, error.line);
      else if (!this.#mustStop()) throw error;
    }
    // As in Node, calls that nobody awaits still finish, so that no write is cut off.
    if (this.#pending.size > 0 && this.#ending?.type !== 'threw') return;
    this.#end(this.#ending ?? { type: 'threw', message: STUCK });
  }

  #mustStop(): boolean {
    return this.#isOver || this.#ending?.type === 'threw';
  }

  #hasReturnedValue(): boolean {
    return this.#ending?.type === 'returned' && this.#ending.value !== undefined;
  }

  #invoke(method: 'run' | 'settle' | 'finish', ...handles: QuickJSHandle[]): void {
    const result = this.#engine.callMethod(this.#prelude, method, handles);
    for (const handle of handles) handle.dispose();
    this.#engine.unwrapResult(result).dispose();
  }

  /** The only functions through which code in QuickJS can reach Node. */
  #host(): QuickJSHandle {
    const engine = this.#engine;
    const functions: Record<string, (json: string, stack: string, size: number) => number | string | void> = {
      locale: callLocale,
      call: (json, stack, size) => this.#call(json, stack, size),
      log: (json) => this.#log(String(JSON.parse(json))),
      spelling: (path) => spellingAdvice(truncate(path, MAX_NAME_CHARS), this.#names),
      advice: (path) => pathAdvice(truncate(path, MAX_NAME_CHARS), this.#names),
      returned: (json) => {
        this.#returned(json);
        return Number(this.#hasReturnedValue());
      },
      finished: (json) => this.#finished(JSON.parse(json) as PreludeEnding),
      threw: (json) => {
        const { message, stack, callId, rejections } = JSON.parse(json) as ThrownError;
        const isPlain = !rejections || ENGINE_ERRORS.has(message);
        const lead = rejections === 1 ? 'An unhandled rejection' : `${rejections} unhandled rejections. The first`;
        const advice = this.#variableAdvice(String(message));
        const text = advice ? `${message}. ${advice}` : withResultAdvice(String(message), this.#program.body.source);
        this.#threw(isPlain ? text : `${lead}: ${text}`, lineIn(stack), callId);
      },
    };
    const host = engine.newObject();
    for (const [name, work] of Object.entries(functions)) {
      const handle = engine.newFunction(name, (...handles) => {
        const [json = '', stack = ''] = handles.map((text) => engine.getString(text));
        const size = sizeOfParsed(json);
        if (size > roomOf(this.limits)) this.#exceed('memoryBytes', lineIn(stack));
        const result = this.#mustStop() ? undefined : work(json, stack, size);
        if (typeof result === 'string') return engine.newString(result);
        return typeof result === 'number' ? engine.newNumber(result) : undefined;
      });
      engine.setProp(host, name, handle);
    }
    return host;
  }

  #call(json: string, stack: string, size: number): number | void {
    if (this.#calls >= this.limits.maxCalls) return this.#exceed('maxCalls', lineIn(stack));
    if (this.#pendingBytes + size > roomOf(this.limits)) return this.#exceed('memoryBytes', lineIn(stack));
    const { server, tool, args } = this.#decode(json) as Partial<CallRequest>;
    const id = this.#calls;
    const nameOf = (name: unknown): string => truncate(String(name), MAX_NAME_CHARS);
    this.#queued.push({ id, server: nameOf(server), tool: nameOf(tool), args });
    this.#sendQueued();
    this.#calls++;
    this.#pending.set(id, size);
    this.#pendingBytes += size;
    return id;
  }

  #sendQueued(): void {
    while (this.#queued.first && this.#callsInFlight < MAX_CALLS_IN_FLIGHT && !this.#mustStop()) {
      this.post({ type: 'call', ...this.#queued.shift()! });
      this.#callsInFlight++;
    }
  }

  #log(text: string): void {
    this.#caughtAdvice ??= this.#variableAdvice(text);
    // The line break counts, so that empty lines cannot bypass the limit.
    if (this.#admitOutput(text.length + 1)) this.post({ type: 'log', text });
  }

  #returned(json: string): void {
    const chars = json.replaceAll(this.#marker, '').length - WRAPPER_CHARS;
    if (this.#program.body.hasImplicitValue && this.#outputChars + chars > this.limits.maxOutputChars) {
      this.post({ type: 'log', text: '[The value of the last expression is too long to show.]' });
      this.#ending = { type: 'returned', value: undefined };
    } else if (this.#admitOutput(chars)) {
      this.#caughtAdvice ??= this.#variableAdvice(json);
      this.#ending = { type: 'returned', value: (this.#decode(json) as { value?: unknown }).value };
    }
  }

  #finished(ending: PreludeEnding): void {
    if (this.#ending?.type !== 'returned') return;
    if (ending.hasValueChanged) return this.#threw(VALUE_CHANGED);
    const notes = notesOf(this.#program.body, { ...ending, calls: this.#calls, hasValue: this.#hasReturnedValue() });
    if (this.#caughtAdvice) notes.unshift(`[${this.#caughtAdvice}]`);
    for (const text of notes) this.post({ type: 'log', text });
  }

  #variableAdvice(text: string): string | undefined {
    const path = this.#program.paths.get(missingVariableIn(text) ?? '');
    return path && pathAdvice(truncate(path, MAX_NAME_CHARS), this.#names);
  }

  #threw(message: string, line?: number, callId?: number): void {
    const limit = ENGINE_ERRORS.get(message);
    if (limit) this.#exceed(limit, line);
    else this.#ending = { type: 'threw', message: message.slice(0, MAX_MESSAGE_CHARS), line, callId };
  }

  #admitOutput(chars: number): boolean {
    this.#outputChars += Math.max(chars, 0);
    if (this.#outputChars > this.limits.maxOutputChars) this.#exceed('maxOutputChars');
    return !this.#isOver;
  }

  #decode(json: string): unknown {
    if (!json.includes(this.#marker)) return JSON.parse(json);
    return JSON.parse(json, (_, part: unknown) => {
      if (typeof part !== 'string' || !part.startsWith(this.#marker)) return part;
      const word = part.slice(this.#marker.length);
      if (word === 'undefined') return undefined;
      return /\d/.test(word) ? BigInt(word) : Number(word);
    });
  }

  /** Reported at once, and not thrown, so that the program cannot catch it. */
  #exceed(limit: LimitName, line?: number): void {
    this.#end({ type: 'exceeded', limit, line });
  }

  #end(message: WorkerMessage): void {
    if (!this.#isOver) this.post(message);
    this.#isOver = true;
  }
}
