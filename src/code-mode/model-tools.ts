import type { CallToolResult, ContentBlock } from '@modelcontextprotocol/sdk/types.js';
import type { CallOptions, ToolArguments } from '../contracts/calls.js';
import { aborted, PatchbayError } from '../contracts/errors.js';
import type { AgentTool, ToolProvider } from '../index.js';
import { comment } from '../schema/printing/source-text.js';
import { untilAborted } from '../support/async/waiting.js';
import { printData } from '../support/json/deep-json.js';
import { instructionsOf, LOOK_UP, offsetOf } from '../support/mcp/look-ups.js';
import { localNameOf, summarize } from '../support/mcp/providers.js';
import { describeError, errorResult } from '../support/secrets/error-results.js';
import { WITHHELD } from '../support/secrets/public-message.js';
import type { ProgramLimits } from './messages.js';
import { ProgramError, type ProgramResult, pathOf } from './program-result.js';
import { describePage, describeServers, describeTools } from './signatures.js';

const DEFAULT_RESULTS = 5;
const MAX_RESULTS = 25;
const NO_VALUE = 'The program returned nothing. Use `return` to see a value.';

export function findTools(provider: ToolProvider): AgentTool {
  const definition = {
    name: 'find_tools',
    description: 'Find tools for run_code, as TypeScript signatures. With no arguments, list the servers.',
    inputSchema: {
      type: 'object' as const,
      properties: {
        query: { type: 'string', description: "Keywords for one step of the task, or a tool's name." },
        server: { type: 'string', description: "Only this server's tools." },
        limit: { type: 'integer', description: `${DEFAULT_RESULTS} by default, ${MAX_RESULTS} at most.` },
        offset: { type: 'integer', description: 'How many tools to skip.' },
      },
    },
    annotations: LOOK_UP,
  };
  const withInstructions = (report: string, servers?: readonly string[]): string => {
    const notes = instructionsOf(provider, servers).map(({ server, text }) =>
      comment(`Instructions for ${pathOf(server)}:\n${text}`),
    );
    return [report, ...notes].join('\n\n');
  };
  return modelTool(definition, async (args, { signal }) => {
    const [query, server] = ['query', 'server'].map((name) => textArgument(args, name)?.trim() || undefined);
    const limit = Math.min(Number(args.limit ?? (query ? DEFAULT_RESULTS : MAX_RESULTS)), MAX_RESULTS);
    if (!Number.isInteger(limit) || limit < 1)
      throw invalid(`"limit" must be a whole number from 1 to ${MAX_RESULTS}.`);
    const offset = offsetOf(args);
    if (!query && server) {
      await provider.whenListed({ server, signal });
      const tools = await provider.listTools({ server });
      return withInstructions(describePage(tools, offset, limit), [server]);
    }
    const searching = query
      ? provider.searchTools(query, { limit: offset + limit, server })
      : provider.whenListed().then(() => []);
    const matches = await untilAborted(searching, signal, aborted);
    const found = matches.slice(offset).map(({ tool }) => tool);
    const servers = summarize(provider, await provider.listTools(), localNameOf);
    if (!query) return withInstructions(describeServers(servers));
    if (matches.length === 0) return `No tool matches. These are the servers:\n${describeServers(servers)}`;
    if (found.length === 0) return `"offset" is past the last match. It must be less than ${matches.length}.`;
    const unsearched = servers.filter(
      ({ state, tools }) => state !== 'ready' && state !== 'idle' && tools.length === 0,
    );
    const note = unsearched.length > 0 && !server ? `\n\nNot searched:\n${describeServers(unsearched)}` : '';
    return withInstructions(
      `${describeTools(found, query)}${note}`,
      found.map((tool) => tool.server),
    );
  });
}

export function runCode(
  run: (code: string, options: CallOptions) => Promise<ProgramResult>,
  { maxCalls, maxOutputChars }: ProgramLimits,
): AgentTool {
  const definition = {
    name: 'run_code',
    description:
      'Run the body of an async function, in JavaScript or TypeScript. `await tools[server][tool](args)` calls a ' +
      'tool from find_tools, gives its structured result or else its text, and throws if it fails. You see only what ' +
      'you return or console.log, so chain, filter and join in one program. There are no imports, files, network or ' +
      'timers, and nothing is kept between runs. Integers beyond 2^53 are BigInts. ' +
      "To see a call's images, return its result. " +
      `Limits: ${maxCalls} calls, ${maxOutputChars} characters of output.`,
    inputSchema: { type: 'object' as const, properties: { code: { type: 'string' } }, required: ['code'] },
  };
  return modelTool(definition, async (args, options) => {
    const code = textArgument(args, 'code');
    if (!code?.trim()) throw invalid('"code" is required.');
    const { value, logs, media = [] } = await run(code, options);
    const shown = typeof value === 'string' && value !== '' ? value : printData(value);
    return [{ type: 'text', text: withLogs(value === undefined ? NO_VALUE : shown, logs) }, ...media];
  });
}

type ToolWork = (args: ToolArguments, options: CallOptions) => Promise<string | ContentBlock[]>;

function modelTool(definition: Omit<AgentTool, 'execute'>, work: ToolWork): AgentTool {
  const resultOf = (content: string | ContentBlock[]): CallToolResult => ({
    content: typeof content === 'string' ? [{ type: 'text', text: content }] : content,
  });
  return { ...definition, execute: (args, options = {}) => work(args ?? {}, options).then(resultOf, failure) };
}

function failure(error: unknown): CallToolResult {
  const isDenial = error instanceof PatchbayError && error.code === 'DENIED';
  const advice = isDenial ? '\nDo not repeat the denied call unless the user asks.' : '';
  if (!(error instanceof ProgramError)) return errorResult(describeError(error) + advice, error);
  // The message contains only the public text of a call's error. `onError` needs the original, which is the cause.
  const text = withLogs(`${error.code}: ${error.message}${advice}`, error.logs);
  return errorResult(text, text.includes(WITHHELD) ? (error.cause ?? error) : error);
}

function withLogs(text: string, logs: readonly string[]): string {
  return logs.length > 0 ? `${text}\n\nLogs:\n${logs.join('\n')}` : text;
}

const invalid = (problem: string): PatchbayError => new PatchbayError('INVALID_ARGUMENTS', problem);

function textArgument(args: ToolArguments, name: string): string | undefined {
  const value = args[name] ?? undefined;
  if (value === undefined || typeof value === 'string') return value;
  throw invalid(`"${name}" must be text.`);
}
