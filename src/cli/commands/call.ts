import { once } from 'node:events';
import { fstatSync } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import type { Progress } from '@modelcontextprotocol/sdk/types.js';
import type { RegisteredTool } from '../../index.js';
import { isRecord } from '../../support/json.js';
import { quoted } from '../../support/text.js';
import { settledWithin } from '../../support/waiting.js';
import { printText, textOfBlock } from '../content.js';
import { findTool } from '../find-tool.js';
import { type CommonOptions, type Invocation, UsageError } from '../invocation.js';
import { decode, parseJson } from '../json-input.js';
import { parsePairs } from '../pairs.js';
import { SchemaView } from '../schema-view.js';
import { Session } from '../session.js';
import { argumentsFrom } from '../tool-arguments.js';

const SOCKET_WAIT_MS = 250;

export async function call(
  invocation: Invocation,
  options: CommonOptions & { readonly args?: string },
  name: string,
  words: string[],
): Promise<void> {
  const { terminal, signal } = invocation;
  const pairs = parsePairs(words, 'Argument');
  const { args: json } = options;
  const given = json === undefined ? undefined : json === '-' ? await objectOnStdin() : objectIn(json, '--args');
  const session = await new Session(invocation, options).register();
  const tool = await findTool(session, name);
  const base = given ?? (pairs.length === 0 && (await isStdinMeant(tool)) ? await objectOnStdin() : {});
  const args = argumentsFrom(pairs, tool.inputSchema, base, (message) => terminal.warn(message));

  let label = `Calling ${tool.name}`;
  const onProgress = ({ progress, total, message = '' }: Progress): void => {
    const amount = total ? `${Math.floor((100 * progress) / total)}%` : progress;
    label = `Calling ${tool.name}: ${amount} ${session.redacted({ server: tool.server, message }).message}`;
  };
  const calling = session.manager.executeTool(tool.originalName, args, { server: tool.server, signal, onProgress });
  const result = await session.starting(calling, () => label);

  if (result.isError) invocation.fail();
  if (options.json) return terminal.json(result);
  const texts = Array.isArray(result.content) ? result.content.map(textOfBlock) : [];
  if (result.isError) return terminal.error(texts.join('\n') || `${quoted(tool.name)} failed, and did not say why.`);
  for (const block of texts) printText(terminal, block);
  if (texts.length === 0 && result.structuredContent !== undefined) terminal.json(result.structuredContent);
}

function objectIn(json: string, what: string): Record<string, unknown> {
  const value = parseJson(json, what);
  if (isRecord(value)) return value;
  throw new UsageError(`${what} must be a JSON object, such as {"name": "value"}.`);
}

async function objectOnStdin(): Promise<Record<string, unknown>> {
  const what = 'The input on stdin';
  const input = decode(await buffer(process.stdin), what);
  return input.trim() === '' ? {} : objectIn(input, what);
}

async function isStdinMeant(tool: RegisteredTool): Promise<boolean> {
  const { names, required, takesOtherNames } = new SchemaView(tool.inputSchema);
  if (process.stdin.isTTY || (names.length === 0 && !takesOtherNames)) return false;
  if (required.length > 0 || !fstatSync(process.stdin.fd).isSocket()) return true;
  // A program that starts us, unlike a shell's `|`, leaves such a stdin open even when it has nothing to send.
  await settledWithin(once(process.stdin, 'readable'), SOCKET_WAIT_MS);
  return process.stdin.readableLength > 0;
}
