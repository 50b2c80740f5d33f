import type { Tool } from '@modelcontextprotocol/sdk/types.js';
import type { Logger } from 'winston';
import type { WorkOwner } from '../../support/async/turns.js';
import { ignore } from '../../support/async/waiting.js';
import { quoted } from '../../support/text/text.js';
import type { Schema } from '../reading.js';
import type { SchemaRole } from './compile.js';
import { SchemaCheck } from './schema-check.js';

export interface ToolChecks {
  readonly input: SchemaCheck;
  readonly output: SchemaCheck | undefined;
}

interface Entry extends ToolChecks {
  /** Resolves to whether the compilation ran to its end. It does not if the request that began it ends first. */
  compiling?: Promise<boolean | void>;
}

/** One server's compiled schemas. Each is compiled on first use, and collected with its tool's definition. */
export class Validators {
  readonly #entries = new WeakMap<Tool, Entry>();

  constructor(private readonly logger: Pick<Logger, 'warn'>) {}

  /** A promise only the first time, so that later calls need not wait a turn. It rejects if the request ends. */
  for(tool: Tool, owner: WorkOwner): ToolChecks | Promise<ToolChecks> {
    let entry = this.#entries.get(tool);
    if (!entry) {
      const input = this.#checkOf(tool.name, 'input', tool.inputSchema);
      const output = tool.outputSchema && this.#checkOf(tool.name, 'output', tool.outputSchema);
      this.#entries.set(tool, (entry = { input, output }));
    }
    const isReady = !entry.compiling && entry.input.isCompiled && entry.output?.isCompiled !== false;
    return isReady ? entry : compiled(entry, owner);
  }

  #checkOf(toolName: string, role: SchemaRole, schema: Schema): SchemaCheck {
    return new SchemaCheck(schema, role, (reason) => {
      const subject = `The ${role}Schema of ${quoted(toolName)}`;
      this.logger.warn(`${subject} has a part that cannot be checked, and is skipped: ${reason}`);
    });
  }
}

/** Calls share one compilation. If the call that began it ends, another takes over. */
async function compiled(entry: Entry, owner: WorkOwner): Promise<ToolChecks> {
  const compile = async (): Promise<boolean> => {
    try {
      await entry.input.compile(owner);
      await entry.output?.compile(owner);
      return true;
    } finally {
      entry.compiling = undefined;
    }
  };
  do owner.signal.throwIfAborted();
  while (!(await (entry.compiling ??= compile().catch(ignore))));
  return entry;
}
