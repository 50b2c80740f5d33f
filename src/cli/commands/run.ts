import { messageOf } from '../../contracts/errors.js';
import type { MCPProcess } from '../../index.js';
import { LineSplitter } from '../../rpc/line-splitter.js';
import { ignore } from '../../support/async/waiting.js';
import { stringifyExactly, withBigInts } from '../../support/json/exact-json.js';
import { isRecord, mapStrings } from '../../support/json/json.js';
import { childEnvironment } from '../../support/process/child-environment.js';
import { SecretSet } from '../../support/secrets/secrets.js';
import { decode, parseJson } from '../arguments/json-input.js';
import { parseEnvOptions } from '../arguments/pairs.js';
import { parseServerCommand } from '../arguments/server-command.js';
import { type CommonOptions, invocation } from '../terminal/invocation.js';
import { terminal } from '../terminal/terminal.js';
import { MCP_METHOD, RawPeer, type RawRequest } from './raw-peer.js';

/** Requests go one at a time, so that each sees the effects of those before it, and may reuse their ids. */
export async function run(options: CommonOptions & { readonly handshake: boolean }, words: string[]): Promise<void> {
  const { assignments, ...command } = parseServerCommand(words, 'patchbay run "node server.js"');
  const program = { ...command, env: parseEnvOptions([...(options.env ?? []), ...assignments]) };
  const secrets = new SecretSet(program, childEnvironment(program.env).secrets);
  const listen = (child: MCPProcess): void => {
    child.on('stderr', (text) => terminal.relay(text));
    child.on('notification', (message) => terminal.note(secrets.redact(stringifyExactly(withBigInts(message)))));
  };
  const peer = new RawPeer({ ...program, requestTimeoutMs: options.timeout }, options.handshake, listen);
  invocation.defer(() => peer.close());
  await peer.start();
  if (process.stdin.isTTY) terminal.note('Type one JSON-RPC request a line. Ctrl-D ends it.');

  for await (const [number, bytes] of linesOf(process.stdin)) {
    try {
      const request = requestIn(decode(bytes, 'This'));
      if (request.id === undefined && MCP_METHOD.test(request.method)) {
        terminal.warn(`line ${number}: With no "id" this is a notification, which gets no response.`);
      }
      const response = await terminal.during(() => request.method, peer.send(request));
      if (!response) continue;
      if (response.error) invocation.fail();
      const shown = response.error ? mapStrings(response, (text) => secrets.redact(text)) : response;
      terminal.json(shown, options.json ? 'one-line' : 'indented');
      await terminal.flush();
    } catch (error) {
      invocation.fail();
      terminal.error(`line ${number}: ${messageOf(error).replace('"requestTimeoutMs"', '--timeout')}`);
      if (peer.hasEnded || invocation.signal.aborted) return;
    }
  }
}

/** The lines that are not blank, with their numbers. The next chunk is read only when the last one is used up. */
async function* linesOf(chunks: AsyncIterable<Buffer>): AsyncGenerator<[number, Buffer]> {
  const lines: [number, Buffer][] = [];
  const splitter = new LineSplitter({
    onLine: (_, number, bytes) => lines.push([number, bytes]),
    onTooLong: ignore,
    maxBytes: Infinity,
  });
  for await (const chunk of chunks) {
    splitter.push(chunk);
    yield* lines.splice(0);
  }
  splitter.end();
  yield* lines;
}

function requestIn(line: string): RawRequest {
  const value = parseJson(line, 'This', 'Give each request on one line.');
  if (Array.isArray(value)) throw new Error('This is a list. Give each request on a line of its own.');
  if (!isRecord(value) || typeof value.method !== 'string') throw new Error('A request needs a "method".');
  const { id, method } = value;
  if (id === undefined || typeof id === 'string' || typeof id === 'number') return { ...value, id, method };
  throw new Error('The "id" must be text or a number below 2^53. Leave it out for a notification.');
}
