import { extname } from 'node:path';
import type { Node, ParseError } from 'jsonc-parser';
import { PatchbayError } from '../contracts/errors.js';
import { isRecord } from '../support/json.js';
import { quoted } from '../support/text.js';

export interface Document {
  readonly root: Record<string, unknown>;
  /** What is doubtful in the file, though it parses. */
  readonly warnings: readonly string[];
}

/** By jsonc-parser's names for its errors. */
const JSON_ERRORS: Record<string, string> = {
  InvalidSymbol: 'this is not JSON; names and text go in straight double quotes',
  PropertyNameExpected: 'a name in double quotes is expected',
  ValueExpected: 'a value is expected',
  ColonExpected: 'a colon is expected',
  CommaExpected: 'a comma is missing before this',
  CloseBraceExpected: 'a closing } is expected',
  CloseBracketExpected: 'a closing ] is expected',
  EndOfFileExpected: 'the file goes on after its outermost value has ended',
  UnexpectedEndOfComment: 'this comment is not closed',
  UnexpectedEndOfString: 'this text lacks its closing quote',
  InvalidEscapeCharacter: 'this text has a lone backslash; write \\\\ or /',
  InvalidUnicode: 'this text has a bad \\u escape; for a backslash, write \\\\ or /',
  InvalidCharacter: 'this text has a tab or another control character',
};

/** JSON has no comments, so people write one under this key. */
const COMMENT_KEY = '//';

export const isToml = (path: string): boolean => extname(path).toLowerCase() === '.toml';

/** Errors give a position and never quote the file, whose lines hold secrets. */
export async function parseDocument(path: string, text: string): Promise<Document> {
  try {
    return await (isToml(path) ? parseToml(path, text) : parseJson(path, text));
  } catch (error) {
    throw error instanceof RangeError ? new PatchbayError('INVALID_CONFIG', `${path} is nested too deeply.`) : error;
  }
}

function syntaxError(path: string, position: string, reason: string): PatchbayError {
  return new PatchbayError('INVALID_CONFIG', `${path}, ${position}: ${reason}.`);
}

/** Text that was pasted from a web page fails for reasons that cannot be seen, or that the parser does not know. */
function pastingMistake(rest: string): string | undefined {
  if (rest.startsWith('```')) return 'this is a Markdown fence; remove it';
  const found = /^[ \t]*((?! )[\p{Z}\p{Cf}])/u.exec(rest)?.[1]?.codePointAt(0);
  if (found === undefined) return undefined;
  return `this is the invisible character U+${found.toString(16).toUpperCase().padStart(4, '0')}; type a plain space`;
}

async function parseToml(path: string, text: string): Promise<Document> {
  const { parse, TomlError } = await import('smol-toml');
  try {
    return { root: parse(text, { integersAsBigInt: 'asNeeded' }), warnings: [] };
  } catch (error) {
    if (!(error instanceof TomlError)) throw error;
    const [reason = ''] = error.message.replace('Invalid TOML document: ', '').split('\n');
    const rest = text.split('\n')[error.line - 1]?.slice(error.column - 1) ?? '';
    throw syntaxError(path, `line ${error.line}, column ${error.column}`, pastingMistake(rest) ?? reason);
  }
}

async function parseJson(path: string, text: string): Promise<Document> {
  const { parseTree, printParseErrorCode } = await import('jsonc-parser');
  const positionOf = (offset: number): string => {
    const lines = text.slice(0, offset).split(/\r\n?|\n/);
    return `line ${lines.length}, column ${(lines.at(-1)?.length ?? 0) + 1}`;
  };

  const errors: ParseError[] = [];
  const tree = parseTree(text, errors, { allowTrailingComma: true });
  const [first] = errors;
  if (first) {
    const reason =
      pastingMistake(text.slice(first.offset)) ?? JSON_ERRORS[printParseErrorCode(first.error)] ?? 'this is not JSON';
    if (tree?.type === 'string' && text[first.offset] === ':') {
      throw syntaxError(path, positionOf(tree.offset), 'the { } around the whole file are missing');
    }
    throw syntaxError(path, positionOf(first.offset), text.trim() === '' ? 'the file is empty' : reason);
  }

  const repeated: Node[] = [];
  const root = tree && valueOf(tree, text, repeated);
  if (!isRecord(root)) throw syntaxError(path, positionOf(tree?.offset ?? 0), 'an object in { } is expected');
  const warnings = repeated
    .slice(0, 10)
    .map((key) => `${path}, ${positionOf(key.offset)}: ${quoted(key.value)} is given twice, and the last one counts.`);
  return { root, warnings };
}

function valueOf(node: Node, text: string, repeated: Node[]): unknown {
  const { type, children = [] } = node;
  if (type === 'array') return children.map((item) => valueOf(item, text, repeated));
  if (type === 'object') {
    const members = new Map<string, unknown>();
    for (const [key, value] of children.map((member) => member.children as [Node, Node])) {
      if (key.value === COMMENT_KEY) continue;
      if (members.has(key.value)) repeated.push(key);
      members.set(key.value, valueOf(value, text, repeated));
    }
    return Object.fromEntries(members);
  }
  if (type !== 'number') return node.value;
  // A version such as 3.10 or a 19-digit id must reach the server as it was written.
  const written = text.slice(node.offset, node.offset + node.length);
  return String(node.value) === written ? node.value : written;
}
