import type { RegisteredTool } from '../../index.js';
import { oneLine, printable, quoted } from '../../support/text.js';
import { findTool } from '../find-tool.js';
import type { CommonOptions, Invocation } from '../invocation.js';
import { SchemaView } from '../schema-view.js';
import { Session } from '../session.js';
import { type Column, printTable } from '../table.js';
import type { Terminal } from '../terminal.js';

interface Parameter {
  readonly path: string;
  readonly schema: SchemaView;
  readonly isRequired: boolean;
}

const DEEPEST_FIELD = 2;
const MOST_FIELDS = 100;
const TOOL_COLUMNS: Column<RegisteredTool>[] = [
  { title: 'tool', cell: ({ name }) => name, style: 'cyan' },
  { title: 'server', cell: ({ server }) => server, style: 'dim' },
  { title: 'description', cell: ({ description, title }) => description ?? title },
];

export async function listTools(
  invocation: Invocation,
  options: CommonOptions,
  name: string | undefined,
): Promise<void> {
  const { terminal } = invocation;
  const session = await new Session(invocation, options).register();
  const isServer = session.statuses.some((status) => status.name === name);
  const all = name === undefined || isServer ? await session.listing(session.manager.getAllTools()) : {};
  // A tool wins a name that a server has too.
  if (name !== undefined && (!isServer || Object.hasOwn(all, name))) {
    const tool = session.redacted(await findTool(session, name));
    return options.json ? terminal.json(tool) : describeTool(terminal, tool);
  }
  const tools = Object.values(all)
    .filter(({ server }) => !isServer || server === name)
    .map((tool) => session.redacted(tool));
  if (options.json) return terminal.json(tools);
  if (tools.length === 0) terminal.note('There are no tools.');
  await printTable(terminal, tools, TOOL_COLUMNS);
}

export async function searchTools(
  invocation: Invocation,
  options: CommonOptions & { readonly limit: number },
  words: string[],
): Promise<void> {
  const { terminal } = invocation;
  const query = words.join(' ');
  const session = await new Session(invocation, options).register();
  const found = await session.listing(session.manager.searchTools(query, { limit: options.limit }));
  const results = found.map(({ tool, score }) => ({ tool: session.redacted(tool), score }));
  if (options.json) return terminal.json(results);
  if (results.length === 0) terminal.note(`No tool matches ${quoted(query)}.`);
  await printTable<RegisteredTool & { score: number }>(
    terminal,
    results.map(({ tool, score }) => ({ ...tool, score })),
    [{ title: 'score', cell: ({ score }) => score.toFixed(2) }, ...TOOL_COLUMNS],
  );
}

async function describeTool(terminal: Terminal, tool: RegisteredTool): Promise<void> {
  const { name, server, originalName, description, annotations = {} } = tool;
  const hints = Object.entries(annotations).flatMap(([hint, value]) =>
    value === true ? hint.replace(/Hint$/, '') : [],
  );
  const origin = [originalName === name ? `on ${server}` : `${originalName} on ${server}`, ...hints].join(', ');
  terminal.print(`${terminal.paint('bold', name)} ${terminal.paint('dim', `(${oneLine(origin)})`)}`);
  if (description)
    terminal.print(
      printable(description)
        .trim()
        .replace(/^(?=.)/gm, '  '),
    );

  const parameters = parametersOf(new SchemaView(tool.inputSchema));
  if (parameters.length > 0) terminal.print('');
  await printTable<Parameter>(
    terminal,
    parameters,
    [
      { title: 'parameter', cell: ({ path }) => path, style: 'cyan' },
      { title: 'type', cell: ({ schema }) => typeOf(schema) },
      { title: 'default', cell: defaultOf },
      { title: 'description', cell: ({ schema }) => textOf(schema.keyword('description')) },
    ],
    'whole',
  );
}

/** The parameters and their fields. A schema may be recursive or vast, and `--json` has the whole of it. */
function parametersOf(root: SchemaView): Parameter[] {
  const parameters: Parameter[] = [];
  const visit = (parent: SchemaView, prefix: string, depth: number): void => {
    for (const name of parent.names) {
      if (depth > 0 && parameters.length >= MOST_FIELDS) return;
      const schema = parent.property(name);
      parameters.push({ path: prefix + name, schema, isRequired: parent.required.includes(name) });
      if (depth === DEEPEST_FIELD) continue;
      visit(schema, `${prefix}${name}.`, depth + 1);
      visit(schema.items, `${prefix}${name}[].`, depth + 1);
    }
  };
  visit(root, '', 0);
  return parameters;
}

const textOf = (value: unknown): string | undefined => (typeof value === 'string' ? value : JSON.stringify(value));

function typeOf(schema: SchemaView, isItem = false): string {
  const { choices, types } = schema;
  if (choices.length > 0 && !schema.takesAnyText) return choices.map(textOf).join('|');
  const names = [...types].map((type) =>
    type === 'array' && !isItem ? `[${typeOf(schema.items, true)}]` : textOf(type),
  );
  return names.join('|') || 'any';
}

function defaultOf({ schema, isRequired }: Parameter): string | undefined {
  return isRequired ? '(required)' : JSON.stringify(schema.keyword('default'));
}
