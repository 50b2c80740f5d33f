import { fstatSync, readSync } from 'node:fs';
import { DEFAULT_LIMITS } from '../../contracts/limits.js';
import { isRecord, jsonOrNothing } from '../../support/json/json.js';
import { platform } from '../../support/platform/index.js';
import { suggestionFor } from '../../support/text/suggest.js';
import { UsageError } from '../terminal/invocation.js';
import { terminal } from '../terminal/terminal.js';
import { decode, parseJson, STDIN, textOnStdin } from './json-input.js';
import { SchemaView } from './schema-view.js';

type Arguments = Record<string, unknown>;

/** How long to wait on a shell pipe, which is expected to deliver input even if the writer is slow. */
const PIPE_WAIT_MS = 30_000;
/** A parent program usually gives its child a socket as stdin, and leaves it open even with nothing to send. */
const SOCKET_WAIT_MS = 3000;
/** Used when no arguments are expected, to read only what has already been sent. */
const BUFFERED_WAIT_MS = 10;
const ADVICE = "Add --args - to wait for arguments there, or --args '{}' to say that it has none.";

export function objectIn(json: string, what: string): Arguments {
  const value = parseJson(json, what);
  if (isRecord(value)) return value;
  throw new UsageError(`${what} must be a JSON object, such as {"name": "value"}.`);
}

const objectOrNone = (input: string): Arguments => (input.trim() === '' ? {} : objectIn(input, STDIN));

export const objectOnStdin = async (): Promise<Arguments> => objectOrNone(await textOnStdin());

/**
 * The arguments on stdin, for a call without `--args`. Stdin may or may not be meant for the tool. If this waits for
 * arguments and none arrive, it throws, so that the tool is not called without them.
 */
export async function impliedArguments(inputSchema: unknown, hasPairs: boolean): Promise<Arguments> {
  if (process.stdin.isTTY) return {};
  const { names, listsNames, takesOtherNames } = new SchemaView(inputSchema);
  const hasParameters = names.length > 0 || takesOtherNames;
  // After a plain stat of a pipe, Node's loader stops following symlinks, and may load a second copy of a library.
  const stdin = fstatSync(process.stdin.fd, { bigint: true });
  const pipe = platform.stdinPipe(stdin);
  const isShellPipe = pipe !== undefined && pipe !== 'socket';
  // A schema without `properties` accepts any object, but usually means that the tool has no parameters.
  if (!hasPairs && (hasParameters || (!listsNames && isShellPipe))) {
    if (!pipe) return objectOnStdin();
    return objectOrNone(decode(await readAll(isShellPipe ? PIPE_WAIT_MS : SOCKET_WAIT_MS), STDIN));
  }

  // From here on, stdin may belong to a shell loop or a script. It is used only if it is clearly for this tool.
  const isForTool = (bytes: Buffer): boolean => {
    const value = jsonOrNothing(bytes.toString().trim());
    return (
      isRecord(value) &&
      (!listsNames || takesOtherNames || Object.keys(value).some((key) => suggestionFor(key, names) !== ''))
    );
  };
  const skipStdin = (): Arguments => {
    terminal.warn(`Stdin was not read as arguments. ${ADVICE}`);
    return {};
  };
  // A pipe cannot be inspected without consuming bytes that its next reader needs.
  if (isShellPipe) {
    const takesNone = listsNames && !hasParameters;
    if (takesNone && pipe === 'unknown') {
      const { bytes, hasEnded } = await readUntilSilent(BUFFERED_WAIT_MS);
      if (hasEnded && bytes.length === 0) return {};
    }
    if (takesNone || pipe === 'shared') return skipStdin();
    const { bytes, hasEnded } = await waitForInput(pipe === 'own' ? PIPE_WAIT_MS : SOCKET_WAIT_MS, PIPE_WAIT_MS);
    if (!hasEnded && (pipe === 'own' || bytes.length > 0)) throw silentStdin();
    if (!hasEnded) return skipStdin();
    const text = bytes.toString().trim();
    const isMistyped = text.startsWith('{') && jsonOrNothing(text) === undefined;
    return isMistyped || isForTool(bytes) ? objectIn(decode(bytes, STDIN), STDIN) : text === '' ? {} : skipStdin();
  }
  if (stdin.isFile() && stdin.size > 0n) return isForTool(peek(Number(stdin.size))) ? objectOnStdin() : skipStdin();
  if (!pipe) return {};
  const { bytes, hasEnded } = await readUntilSilent(
    BUFFERED_WAIT_MS,
    hasParameters ? SOCKET_WAIT_MS : BUFFERED_WAIT_MS,
  );
  if (isForTool(bytes) && (hasEnded || hasParameters)) return objectIn(decode(bytes, STDIN), STDIN);
  if (bytes.length > 0) return skipStdin();
  process.stdin.once('data', skipStdin);
  return {};
}

const silentStdin = (): UsageError => new UsageError(`Stdin is open but silent, so the tool was not called. ${ADVICE}`);

const waitForInput: typeof readUntilSilent = (firstMs, laterMs) =>
  terminal.during(() => 'Waiting for arguments on stdin', readUntilSilent(firstMs, laterMs));

async function readAll(waitMs: number): Promise<Buffer> {
  const { bytes, hasEnded } = await waitForInput(waitMs);
  if (hasEnded) return bytes;
  throw silentStdin();
}

/** Reads a file on stdin without moving its position. */
function peek(size: number): Buffer {
  const bytes = Buffer.alloc(Math.min(size, DEFAULT_LIMITS.maxMessageBytes));
  readSync(process.stdin.fd, bytes, { position: 0 });
  return bytes;
}

/** Reads stdin to its end, unless it is silent for `firstMs` before its first byte, or for `laterMs` after that. */
async function readUntilSilent(firstMs: number, laterMs = firstMs): Promise<{ bytes: Buffer; hasEnded: boolean }> {
  const chunks: Buffer[] = [];
  let size = 0;
  let timer: NodeJS.Timeout | undefined;
  const hasEnded = await new Promise<boolean>((resolve, reject) => {
    const giveUpAfter = (ms: number): void => {
      const count = chunks.length;
      clearTimeout(timer);
      // On a busy machine the timer can fire before waiting input is read, so let the event loop poll once more.
      timer = setTimeout(() => setImmediate(() => chunks.length === count && resolve(false)), ms);
    };
    giveUpAfter(firstMs);
    process.stdin.on('error', reject).on('end', () => resolve(true));
    process.stdin.on('data', (chunk: Buffer) => {
      chunks.push(chunk);
      giveUpAfter(laterMs);
      size += chunk.length;
      if (size <= DEFAULT_LIMITS.maxMessageBytes) return;
      clearTimeout(timer);
      process.stdin.destroy();
      reject(new UsageError(`${STDIN} is too long to be arguments, so the tool was not called. ${ADVICE}`));
    });
  });
  clearTimeout(timer);
  process.stdin.removeAllListeners('data');
  return { bytes: Buffer.concat(chunks), hasEnded };
}
