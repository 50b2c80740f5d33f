import { once } from 'node:events';
import { fstatSync } from 'node:fs';
import type { Progress } from '@modelcontextprotocol/sdk/types.js';
import type { RegisteredTool } from '../../index.js';
import { isRecord } from '../../support/json.js';
import { quoted } from '../../support/text.js';
import { settledWithin } from '../../support/waiting.js';
import { printResult, printText, textOfBlock } from '../content.js';
import { type Invocation, type SaveOptions, UsageError } from '../invocation.js';
import { isFromStdin, parseJson, STDIN, textOnStdin, withFilesRead } from '../json-input.js';
import { parsePairs } from '../pairs.js';
import { makeSaveFolder, saveBinary } from '../saved-files.js';
import { SchemaView } from '../schema-view.js';
import { openServers } from '../open-session.js';
import type { Terminal } from '../terminal.js';
import { argumentsFrom } from '../tool-arguments.js';

const SOCKET_WAIT_MS = 250;
const STDIN_ADVICE = "Add --args - to wait for arguments there, or --args '{}' to say that it has none.";

export async function call(
  invocation: Invocation,
  options: SaveOptions & { readonly args?: string },
  name: string,
  words: string[],
): Promise<void> {
  const { terminal, signal } = invocation;
  const typed = parsePairs(words, 'Argument');
  const { args: json, save } = options;
  const isStdinTaken = typed.some(isFromStdin);
  if (isStdinTaken && json === '-') throw new UsageError('Only one argument can come from stdin.');
  const pairs = await withFilesRead(typed);
  const given = json === undefined ? undefined : json === '-' ? await objectOnStdin() : objectIn(json, '--args');
  await makeSaveFolder(save);
  const session = await openServers(invocation, options);
  const tool = await session.findTool(name);
  const base = given ?? (isStdinTaken ? {} : await impliedArguments(terminal, tool, pairs.length > 0));
  const args = argumentsFrom(pairs, tool.inputSchema, base, (message) => terminal.warn(message));

  let label = `Calling ${tool.name}`;
  const onProgress = ({ progress, total, message = '' }: Progress): void => {
    // Beside a message, such as a task's status, a count with no total says nothing.
    const amount = total ? `${Math.floor((100 * progress) / total)}%` : message ? '' : progress;
    label = `Calling ${tool.name}: ${amount} ${session.redactedText(tool.server, message)}`;
  };
  const params = { server: tool.server, name: tool.originalName, args };
  const calling = session.run('callTool', params, { signal, onProgress, bigIntegers: true });
  const result = await session.starting(calling, () => label);

  const content = [];
  for (const block of Array.isArray(result.content) ? result.content : [])
    content.push(await saveBinary(block, save, tool.name));

  if (result.isError) invocation.fail();
  if (options.json) return printResult(terminal, save === undefined ? result : { ...result, content });
  const texts = content.map(textOfBlock);
  if (result.isError) return terminal.error(texts.join('\n') || `${quoted(tool.name)} failed, and did not say why.`);
  for (const block of texts) printText(terminal, block);
  if (texts.length === 0 && result.structuredContent !== undefined) printResult(terminal, result.structuredContent);
}

function objectIn(json: string, what: string): Record<string, unknown> {
  const value = parseJson(json, what);
  if (isRecord(value)) return value;
  throw new UsageError(`${what} must be a JSON object, such as {"name": "value"}.`);
}

async function objectOnStdin(): Promise<Record<string, unknown>> {
  const input = await textOnStdin();
  return input.trim() === '' ? {} : objectIn(input, STDIN);
}

/** With no `--args`, stdin may be meant for the tool or not. Where it is left unread, stderr says so. */
async function impliedArguments(
  terminal: Terminal,
  tool: RegisteredTool,
  hasPairs: boolean,
): Promise<Record<string, unknown>> {
  const { names, required, takesOtherNames } = new SchemaView(tool.inputSchema);
  if (process.stdin.isTTY || (names.length === 0 && !takesOtherNames)) return {};
  // After a plain stat of a pipe, Node's loader stops following symlinks, and may load a second copy of a library.
  const stdin = fstatSync(process.stdin.fd, { bigint: true });
  if (hasPairs) {
    // It may belong to a shell loop, so not a byte is taken.
    if (stdin.isFIFO() || (stdin.isFile() && stdin.size > 0)) terminal.note(`Stdin was not read. ${STDIN_ADVICE}`);
    return {};
  }
  if (required.length > 0 || !stdin.isSocket()) return objectOnStdin();
  // A program that starts us, unlike a shell's `|`, leaves such a stdin open even when it has nothing to send.
  let hasSpoken = false;
  await settledWithin(
    once(process.stdin, 'readable').then(() => (hasSpoken = true)),
    SOCKET_WAIT_MS,
  );
  if (hasSpoken) return objectOnStdin();
  terminal.note(`Stdin was not read, since it is open but silent. ${STDIN_ADVICE}`);
  return {};
}
