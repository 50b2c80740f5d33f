import { fstatSync, readdirSync, readlinkSync, readSync } from 'node:fs';
import { DEFAULT_LIMITS } from '../../contracts/limits.js';
import { isRecord, jsonOrNothing } from '../../support/json/json.js';
import { suggestionFor } from '../../support/text/suggest.js';
import { UsageError } from '../terminal/invocation.js';
import { decode, parseJson, STDIN, textOnStdin } from './json-input.js';
import { SchemaView } from './schema-view.js';
import type { Terminal } from '../terminal/terminal.js';

type Arguments = Record<string, unknown>;

/** A shell's `|` is there to send something, though its writer may be slow. */
const PIPE_WAIT_MS = 30_000;
/** A program that starts us gives a socket, and leaves it open even when it has nothing to send. */
const SOCKET_WAIT_MS = 3000;
/** Where no arguments are expected, this is only to get what has been sent already. */
const GLANCE_MS = 10;
const ADVICE = "Add --args - to wait for arguments there, or --args '{}' to say that it has none.";

export function objectIn(json: string, what: string): Arguments {
  const value = parseJson(json, what);
  if (isRecord(value)) return value;
  throw new UsageError(`${what} must be a JSON object, such as {"name": "value"}.`);
}

const objectOrNone = (input: string): Arguments => (input.trim() === '' ? {} : objectIn(input, STDIN));

export const objectOnStdin = async (): Promise<Arguments> => objectOrNone(await textOnStdin());

/** With no `--args`, stdin may be meant for the tool or not. A call never goes without arguments that it waited for. */
export async function impliedArguments(
  terminal: Terminal,
  inputSchema: unknown,
  hasPairs: boolean,
): Promise<Arguments> {
  if (process.stdin.isTTY) return {};
  const { names, listsNames, takesOtherNames } = new SchemaView(inputSchema);
  const hasParameters = names.length > 0 || takesOtherNames;
  // After a plain stat of a pipe, Node's loader stops following symlinks, and may load a second copy of a library.
  const stdin = fstatSync(process.stdin.fd, { bigint: true });
  // A schema that lists nothing takes any object, but is most often that of a tool with no parameters.
  if (!hasPairs && (hasParameters || (!listsNames && stdin.isFIFO()))) {
    if (!stdin.isFIFO() && !stdin.isSocket()) return objectOnStdin();
    return objectOrNone(decode(await readAll(terminal, stdin.isFIFO() ? PIPE_WAIT_MS : SOCKET_WAIT_MS), STDIN));
  }

  // Here stdin may as well be that of a shell loop or a script, so it counts only if it is plainly for this tool.
  const isForTool = (bytes: Buffer): boolean => {
    const value = jsonOrNothing(bytes.toString().trim());
    return (
      isRecord(value) &&
      (!listsNames || takesOtherNames || Object.keys(value).some((key) => suggestionFor(key, names) !== ''))
    );
  };
  const leave = (): Arguments => {
    terminal.warn(`Stdin was not read as arguments. ${ADVICE}`);
    return {};
  };
  // No byte of a pipe can be looked at without taking it from its next reader.
  if (stdin.isFIFO()) {
    if (!isOwnPipe(stdin.ino) || (listsNames && !hasParameters)) return leave();
    const bytes = await readAll(terminal, PIPE_WAIT_MS);
    const text = bytes.toString().trim();
    const isMistyped = text.startsWith('{') && jsonOrNothing(text) === undefined;
    return isMistyped || isForTool(bytes) ? objectIn(decode(bytes, STDIN), STDIN) : text === '' ? {} : leave();
  }
  if (stdin.isFile() && stdin.size > 0n) return isForTool(peek(Number(stdin.size))) ? objectOnStdin() : leave();
  if (!stdin.isSocket()) return {};
  const { bytes, hasEnded } = await readUntilSilent(GLANCE_MS, hasParameters ? SOCKET_WAIT_MS : GLANCE_MS);
  if (isForTool(bytes) && (hasEnded || hasParameters)) return objectIn(decode(bytes, STDIN), STDIN);
  if (bytes.length > 0) return leave();
  process.stdin.once('data', leave);
  return {};
}

/**
 * Whether a pipe was made for this command alone. A shell's loop or script holds its own stdin, and a program that may
 * never write holds the other end. Only Linux tells.
 */
function isOwnPipe(inode: bigint): boolean {
  const folder = `/proc/${process.ppid}/fd`;
  try {
    const pipe = `pipe:[${inode}]`;
    // A named pipe shows as its path, and may have any reader.
    return (
      readlinkSync('/proc/self/fd/0') === pipe &&
      readdirSync(folder).every((fd) => readlinkSync(`${folder}/${fd}`) !== pipe)
    );
  } catch {
    return false;
  }
}

async function readAll(terminal: Terminal, waitMs: number): Promise<Buffer> {
  const { bytes, hasEnded } = await terminal.during(() => 'Waiting for arguments on stdin', readUntilSilent(waitMs));
  if (hasEnded) return bytes;
  throw new UsageError(`Stdin is open but silent, so the tool was not called. ${ADVICE}`);
}

/** Reading at a position leaves the file's own position where it is. */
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
      // On a busy machine, the timer may be due before the input has been looked at.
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
