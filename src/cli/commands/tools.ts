import type { RegisteredTool, ToolChange } from '../../index.js';
import { printType, typeText } from '../../schema/printing/print-type.js';
import { stringifyExactly } from '../../support/json/exact-json.js';
import { oneLine, printable, quoted } from '../../support/text/text.js';
import { SchemaView } from '../arguments/schema-view.js';
import type { CommonOptions } from '../terminal/invocation.js';
import { type Column, printTable } from '../terminal/table.js';
import { terminal } from '../terminal/terminal.js';
import { openServers, openSession } from './open-session.js';

interface Parameter {
  readonly path: string;
  readonly schema: SchemaView;
  readonly isRequired: boolean;
}

const MAX_FIELD_DEPTH = 2;
const MAX_FIELDS = 100;
const TOOL_COLUMNS: Column<RegisteredTool>[] = [
  { title: 'tool', cell: ({ name }) => name, style: 'cyan' },
  { title: 'server', cell: ({ server }) => server, style: 'dim' },
  { title: 'description', cell: ({ description, title }) => description ?? title },
];

const CHANGE_KINDS = [
  ['added', '+', 'green'],
  ['removed', '-', 'red'],
  ['updated', '~', 'yellow'],
] as const;

export async function listTools(options: CommonOptions, name: string | undefined): Promise<void> {
  const session = await openServers(options, { listsOnly: true });
  const isServer = session.statuses.some((status) => status.name === name);
  const all = name === undefined || isServer ? await session.listing(session.run('listTools')) : [];
  // If a tool and a server have the same name, the tool is meant.
  if (name !== undefined && (!isServer || all.some((tool) => tool.name === name))) {
    const tool = session.redacted(await session.resolveTool(name));
    return options.json ? terminal.json(tool) : describeTool(tool);
  }
  const tools = all.filter(({ server }) => !isServer || server === name).map((tool) => session.redacted(tool));
  if (options.json) return terminal.json(tools);
  await printTable(tools, TOOL_COLUMNS, 'There are no tools.');
}

export async function searchTools(options: CommonOptions & { readonly limit: number }, words: string[]): Promise<void> {
  const query = words.join(' ');
  const session = await openServers(options, { listsOnly: true });
  const found = await session.listing(session.run('searchTools', { query, limit: options.limit }));
  const results = found.map(({ tool, score }) => ({ tool: session.redacted(tool), score }));
  if (options.json) return terminal.json(results);
  const rows = results.map(({ tool, score }) => ({ ...tool, score }));
  const scores: Column<(typeof rows)[number]> = { title: 'score', cell: ({ score }) => score.toFixed(2) };
  await printTable(rows, [scores, ...TOOL_COLUMNS], `No tool matches ${quoted(query)}.`);
}

async function describeTool(tool: RegisteredTool): Promise<void> {
  const { name, server, originalName, description, annotations = {} } = tool;
  const hints = Object.entries(annotations).flatMap(([hint, value]) =>
    value === true ? hint.replace(/Hint$/, '') : [],
  );
  const origin = [originalName === name ? `on ${server}` : `${originalName} on ${server}`, ...hints].join(', ');
  terminal.print(`${terminal.paint('bold', name)} ${terminal.paint('dim', `(${oneLine(origin)})`)}`);
  if (description) terminal.print(indented(printable(description).trim()));

  const root = new SchemaView(tool.inputSchema);
  const parameters = parametersOf(root);
  // A table would show the fields of all the alternatives as one object.
  if ([root, ...parameters.flatMap(({ schema }) => [schema, schema.items])].some((schema) => schema.hasAlternatives)) {
    return terminal.print(`\n${typeText(tool.inputSchema, { integer: 'integer' })}`);
  }
  if (parameters.length > 0) terminal.print('');
  await printTable<Parameter>(parameters, [
    { title: 'parameter', cell: ({ path }) => path, style: 'cyan' },
    { title: 'type', cell: ({ schema }) => typeOf(schema, tool.inputSchema) },
    { title: 'default', cell: defaultOf },
    { title: 'description', cell: ({ schema }) => textOf(schema.keyword('description')), isWhole: true },
  ]);
}

/** The parameters and their nested fields, up to a limit, since a schema may be recursive or very large. */
function parametersOf(root: SchemaView): Parameter[] {
  const parameters: Parameter[] = [];
  const visit = (parent: SchemaView, prefix: string, depth: number): void => {
    for (const name of parent.names) {
      if (depth > 0 && parameters.length >= MAX_FIELDS) return;
      const schema = parent.property(name);
      parameters.push({ path: prefix + name, schema, isRequired: parent.required.includes(name) });
      if (depth === MAX_FIELD_DEPTH) continue;
      visit(schema, `${prefix}${name}.`, depth + 1);
      visit(schema.items, `${prefix}${name}[].`, depth + 1);
    }
  };
  visit(root, '', 0);
  return parameters;
}

const indented = (text: string): string => text.replace(/^(?=.)/gm, '  ');
const textOf = (value: unknown): string | undefined => (typeof value === 'string' ? value : stringifyExactly(value));

/** The type without an object's fields, which have rows of their own. */
function typeOf({ schema, types, items }: SchemaView, root: unknown, isItem = false): string {
  if (types.size === 1 && types.has('array') && !isItem) return `[${typeOf(items, root, true)}]`;
  const depth = types.has('array') && !types.has('object') ? 1 : 0;
  return printType(schema, { root, depth, layout: 'line', comments: false, integer: 'integer' }).type;
}

function defaultOf({ schema, isRequired }: Parameter): string {
  return [stringifyExactly(schema.keyword('default')), isRequired && '(required)'].filter(Boolean).join(' ');
}

export async function watch(options: CommonOptions): Promise<void> {
  const session = await openSession(options, 'followed');

  const print = (change: ToolChange): void => {
    if (options.json) return terminal.json(session.redacted(change), 'one-line');
    const [time, gap] = terminal.isInteractive ? [`${new Date().toTimeString().slice(0, 8)}  `, '  '] : ['', '\t'];
    for (const [kind, sign, style] of CHANGE_KINDS) {
      for (const { name, server } of change[kind]) {
        const cells = [terminal.paint(style, sign), terminal.paint(style, name), oneLine(server)];
        terminal.print(terminal.paint('dim', time) + cells.join(gap));
      }
    }
  };
  await session.run('watchTools', undefined, {
    onNotification({ method, params: { change, count } }) {
      if (method === 'changed') print(change as ToolChange);
      else terminal.note(`Watching ${Number(count)} ${count === 1 ? 'tool' : 'tools'}. Ctrl-C ends it.`);
    },
  });
}
