import { InitializeResultSchema, type Result } from '@modelcontextprotocol/sdk/types.js';
import { isRecord } from '../../src/support/json.js';

const CAPABILITIES = ['tools', 'prompts', 'resources', 'completions', 'logging'];

const fieldsOf = (value: unknown): Record<string, unknown> => (isRecord(value) ? value : {});
const textOf = (value: unknown): string | undefined => (typeof value === 'string' ? value : undefined);

/** An answer to `initialize` that the SDK would refuse, cut down to what the host uses. It still needs its version. */
export function repairGreeting(result: Result): Result {
  if (InitializeResultSchema.safeParse(result).success) return result;
  const { protocolVersion, capabilities, serverInfo, instructions } = fieldsOf(result);
  const declared = Object.entries(fieldsOf(capabilities))
    .filter(([name, value]) => value && CAPABILITIES.includes(name))
    .map(([name, value]) => {
      const { listChanged, subscribe } = fieldsOf(value);
      return [name, { listChanged: listChanged === true, subscribe: subscribe === true }];
    });
  return {
    protocolVersion,
    capabilities: Object.fromEntries(declared),
    serverInfo: { name: '', version: '', description: textOf(fieldsOf(serverInfo).description) },
    instructions: textOf(instructions),
  };
}
