import type { CallOptions, ToolArguments } from '../contracts/calls.js';
import { PatchbayError } from '../contracts/errors.js';
import { callByLocalName, localNameOf, summarize } from '../support/mcp/providers.js';
import type { AgentTool, ClientManager, ToolProvider } from '../index.js';
import { PROGRAM_SLOTS } from '../support/mcp/internals.js';
import { REQUEST_RULES } from '../support/options/tables.js';
import { Semaphore } from '../support/async/semaphore.js';
import { checkOptions, type Rules, rules } from '../support/options/check.js';
import { type CallTool, execute } from './execution.js';
import type { ProgramLimits } from './messages.js';
import { findTools, runCode } from './model-tools.js';
import { ProgramError, type ProgramResult } from './program-result.js';

export interface CodeModeOptions extends Partial<ProgramLimits> {
  /** The maximum number of concurrent programs, each in its own thread. Others are queued. By default, 16. */
  readonly maxConcurrent?: number;
}

const MAX_CODE_CHARS = 1_000_000;
/** WebAssembly gives the engine less than 2 GiB. */
const MAX_MEMORY_BYTES = 2 ** 30;

const AMOUNT = rules.custom('a number, 0 or more', rules.wait.accepts);
const OPTION_RULES: Rules<CodeModeOptions> = {
  timeout: rules.duration,
  memoryBytes: rules.custom(
    `a number from 1 to ${MAX_MEMORY_BYTES}`,
    (value) => typeof value === 'number' && value >= 1 && value <= MAX_MEMORY_BYTES,
  ),
  maxCalls: AMOUNT,
  maxOutputChars: AMOUNT,
  maxConcurrent: rules.count,
};

/** Lets a model write one program that calls many tools, instead of one call in each turn. It needs no closing. */
export class CodeMode<Provider extends ToolProvider = ClientManager> {
  /** For a system prompt, or a server's `instructions`. */
  readonly instructions: string = 'Find tools with find_tools, then call them from one program with run_code.';
  readonly manager: Provider;
  readonly #limits: ProgramLimits;
  readonly #tools: readonly AgentTool[];
  readonly #maxConcurrent: number;
  readonly #slots: Semaphore;

  constructor(manager: Provider, options: CodeModeOptions = {}) {
    if (typeof manager?.executeTool !== 'function') {
      throw new PatchbayError('INVALID_CONFIG', 'CodeMode needs a ClientManager or a toolset.');
    }
    checkOptions('CodeMode', options, OPTION_RULES);
    const { timeout = 10_000, memoryBytes = 64 * 2 ** 20, maxCalls = 100, maxOutputChars = 50_000 } = options;
    this.manager = manager;
    this.#limits = { timeout, memoryBytes, maxCalls, maxOutputChars };
    this.#maxConcurrent = options.maxConcurrent ?? 16;
    this.#slots = new Semaphore(this.#maxConcurrent);
    this.#tools = [findTools(manager), runCode((code, more) => this.run(code, more), this.#limits)];
  }

  /** Starts the engine in advance. Like `run`, it rejects with `INVALID_CONFIG` if an optional peer is missing. */
  async initialize(): Promise<void> {
    await this.run('');
  }

  /** `find_tools` and `run_code`, which never change. This makes it a source for the adapters. */
  getAllTools(): AgentTool[] {
    return [...this.#tools];
  }

  /**
   * Runs the body of an async function, in JavaScript or TypeScript. `options` go to each call that it makes, and
   * their `signal` also ends the program. A program that fails rejects with a `ProgramError`.
   */
  async run(code: string, options: CallOptions = {}): Promise<ProgramResult> {
    checkOptions('run', options, REQUEST_RULES, 'INVALID_ARGUMENTS');
    if (typeof code !== 'string') throw new PatchbayError('INVALID_ARGUMENTS', 'A program must be given as text.');
    if (code.length > MAX_CODE_CHARS) {
      throw new ProgramError('TOO_LARGE', `It is longer than ${MAX_CODE_CHARS} characters.`);
    }
    const { manager } = this;
    const callTool: CallTool = ({ server, tool, args }, signal) =>
      callByLocalName(manager, server, tool, args as ToolArguments, { ...options, bigIntegers: true, signal });
    const abortError = (cause: unknown): Error => new ProgramError('ABORTED', 'It was aborted.', { cause });
    if (options.signal?.aborted) throw abortError(options.signal.reason);
    const start = async (): Promise<ProgramResult> => {
      const servers = summarize(manager, await manager.listTools(), localNameOf);
      const names = servers.map(({ name, tools }) => [name, tools] as const);
      return execute({ code, names, limits: this.#limits }, callTool, options.signal);
    };
    const shared = (options as { [PROGRAM_SLOTS]?: Map<number, Semaphore> })[PROGRAM_SLOTS];
    const slots = shared?.get(this.#maxConcurrent) ?? this.#slots;
    shared?.set(this.#maxConcurrent, slots);
    return slots.run(start, options, abortError);
  }
}
