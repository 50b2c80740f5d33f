// What the look-up tools of search mode and code mode share.
import type { Tool } from '@modelcontextprotocol/sdk/types.js';
import type { ToolArguments } from '../../contracts/calls.js';
import { PatchbayError } from '../../contracts/errors.js';
import type { ToolProvider } from '../../contracts/tool-provider.js';
import { truncate } from '../text/text.js';

/** For a tool that only reads the servers' lists. */
export const LOOK_UP: Tool['annotations'] = Object.freeze({ readOnlyHint: true, openWorldHint: false });

/** How many of one server's tools an answer names. The model gets the rest with an `offset`. */
export const MAX_NAMES_IN_PAGE = 200;

export function offsetOf(args: ToolArguments): number {
  const offset = Number(args.offset ?? 0);
  if (Number.isInteger(offset) && offset >= 0 && offset < 2 ** 31) return offset;
  throw new PatchbayError('INVALID_ARGUMENTS', '"offset" must be a whole number, 0 or more.');
}

const MAX_CHARS_EACH = 4000;
const MAX_CHARS_IN_ALL = 12_000;
/** With more servers, a share would be too short to say anything. */
const MAX_SERVERS = 60;

export interface ServerInstructions {
  readonly server: string;
  readonly text: string;
}

/**
 * The instructions of the servers named, or of all, cut to fit a model's context. The longest are cut first, so that
 * one server cannot crowd out another's.
 */
export function instructionsOf(provider: ToolProvider, names?: readonly string[]): ServerInstructions[] {
  const named = names && new Set(names);
  const all = provider
    .servers()
    .map(({ name, instructions = '' }) => ({ server: name, text: instructions.trim() }))
    .filter(({ server, text }) => text !== '' && (named?.has(server) ?? true))
    .slice(0, MAX_SERVERS);
  let left = MAX_CHARS_IN_ALL;
  for (const [index, one] of all.toSorted((a, b) => a.text.length - b.text.length).entries()) {
    one.text = truncate(one.text, Math.min(MAX_CHARS_EACH, Math.floor(left / (all.length - index))));
    left -= one.text.length;
  }
  return all;
}
