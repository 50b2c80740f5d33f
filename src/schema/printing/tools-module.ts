import type { Tool } from '@modelcontextprotocol/sdk/types.js';
import { comment, propertyName, TypeNames } from './source-text.js';
import { printType } from './print-type.js';

const HEADER = '// Printed by `patchbay types`. Print it again when the servers change.';

/** A tool with empty `properties` is typed as taking no arguments, even if its schema does not forbid others. */
export function argumentsSchema({ inputSchema }: Pick<Tool, 'inputSchema'>): unknown {
  const isEmpty = inputSchema.properties && Object.keys(inputSchema.properties).length === 0;
  return isEmpty ? { additionalProperties: false, ...inputSchema } : inputSchema;
}

/** A module that exports the interface `Tools`. The order of the tools makes no difference to it. */
export function printToolsModule(tools: readonly Tool[], { bigIntegers = false } = {}): string {
  const names = new TypeNames();
  const integer = bigIntegers ? 'number | bigint' : 'number';
  const aliases: string[] = [];
  const member = (tool: Tool): string => {
    const schemas = Object.entries({ input: argumentsSchema(tool), output: tool.outputSchema });
    const fields = schemas.flatMap(([role, schema]) => {
      if (!schema) return [];
      const printed = printType(schema, { names, integer, hasDigits: !bigIntegers, prefix: `${tool.name} ${role}` });
      for (const alias of printed.aliases) aliases.push(alias);
      return indented(`${role}: ${printed.type};`);
    });
    const description = comment(tool.description ?? tool.title ?? '', [], '');
    return indented([description, `${propertyName(tool.name)}: {`, ...fields, '};'].filter(Boolean).join('\n'));
  };
  const members = tools.toSorted((a, b) => (a.name < b.name ? -1 : 1)).map(member);
  return `${[HEADER, ['export interface Tools {', ...members, '}'].join('\n'), ...aliases].join('\n\n')}\n`;
}

const indented = (text: string): string => `  ${text.replaceAll('\n', '\n  ')}`;
