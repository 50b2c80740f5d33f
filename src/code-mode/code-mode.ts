import type { CallOptions, ToolArguments } from '../contracts/calls.js';
import { PatchbayError } from '../contracts/errors.js';
import type { AgentTool, ClientManager } from '../index.js';
import { Catalogue } from './catalogue.js';
import { type CallTool, Execution } from './execution.js';
import type { Limits } from './messages.js';
import { findTools, runCode } from './model-tools.js';
import { ProgramError, type ProgramResult } from './outcome.js';
import { Slots } from './slots.js';

export interface CodeModeOptions extends Partial<Limits> {
  /** The most programs at once, each in a thread of its own. Others wait their turn. By default, 16. */
  readonly maxConcurrent?: number;
}

const MOST_CODE_CHARS = 1_000_000;
/** WebAssembly gives the engine less than 2 GiB. */
const MOST_MEMORY_BYTES = 2 ** 30;

/** Lets a model write one program that calls many tools, in place of one call a turn. It needs no closing. */
export class CodeMode {
  /** For a system prompt, or a server's `instructions`. */
  readonly instructions: string = 'Find tools with find_tools, then call them from one program with run_code.';
  readonly manager: ClientManager;
  readonly #catalogue: Catalogue;
  readonly #limits: Limits;
  readonly #tools: readonly AgentTool[];
  readonly #slots: Slots;

  constructor(manager: ClientManager, options: CodeModeOptions = {}) {
    if (typeof manager?.executeTool !== 'function') {
      throw new PatchbayError('INVALID_CONFIG', 'CodeMode needs a ClientManager.');
    }
    this.manager = manager;
    this.#catalogue = new Catalogue(manager);
    this.#limits = {
      timeout: numberOption(options, 'timeout', 10_000, 1),
      memoryBytes: numberOption(options, 'memoryBytes', 64 * 2 ** 20, 1, MOST_MEMORY_BYTES),
      maxCalls: numberOption(options, 'maxCalls', 100, 0),
      maxOutputChars: numberOption(options, 'maxOutputChars', 50_000, 0),
    };
    this.#slots = new Slots(numberOption(options, 'maxConcurrent', 16, 1));
    this.#tools = [findTools(this.#catalogue), runCode((code, more) => this.run(code, more), this.#limits)];
  }

  /** Starts the engine ahead of need. Like `run`, it rejects with `INVALID_CONFIG` if an optional peer is missing. */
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
    if (typeof code !== 'string') throw new PatchbayError('INVALID_ARGUMENTS', 'A program must be given as text.');
    if (code.length > MOST_CODE_CHARS) {
      throw new ProgramError('TOO_LARGE', `It is longer than ${MOST_CODE_CHARS} characters.`);
    }
    // By the exposed name and with no `server`, the manager reaches only what it offers to a model.
    const callTool: CallTool = async ({ server, tool, args }, signal) => {
      const { name } = await this.#catalogue.tool(server, tool, signal);
      const callOptions = { ...options, bigIntegers: true, server: undefined, signal };
      return this.manager.executeTool(name, args as ToolArguments, callOptions);
    };
    await this.#slots.take(options.signal).catch((cause: unknown) => {
      throw new ProgramError('ABORTED', 'It was aborted.', { cause });
    });
    try {
      const names = (await this.#catalogue.servers()).map(({ name, tools }) => [name, tools] as const);
      return await new Execution({ code, names, limits: this.#limits }, callTool, options.signal).result;
    } finally {
      this.#slots.release();
    }
  }
}

function numberOption(
  options: CodeModeOptions,
  name: keyof CodeModeOptions,
  byDefault: number,
  least: number,
  most = Infinity,
): number {
  const value = options[name] ?? byDefault;
  if (typeof value === 'number' && value >= least && value <= most) return value;
  const range = most === Infinity ? `of at least ${least}` : `from ${least} to ${most}`;
  throw new PatchbayError('INVALID_CONFIG', `CodeMode needs "${name}" to be a number ${range}.`);
}
