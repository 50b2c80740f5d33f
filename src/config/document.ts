import { extname } from 'node:path';
import { parseEnv } from 'node:util';
import type { Node, ParseError } from '#jsonc-parser';
import { PatchbayError } from '../contracts/errors.js';
import { isRecord } from '../support/json/json.js';
import { quoted } from '../support/text/text.js';

export interface ConfigDocument {
  readonly root: Record<string, unknown>;
  /** Problems that do not stop the file from parsing, such as duplicate keys. */
  readonly warnings: readonly string[];
}

/** Messages by jsonc-parser's error names. */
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

/** Messages by the YAML parser's error codes. Its own messages may quote the file, which holds secrets. */
const YAML_ERRORS: Record<string, string> = {
  TAB_AS_INDENT: 'this line is indented with a tab; use spaces',
  DUPLICATE_KEY: 'this name is given twice',
  BAD_INDENT: 'this is not indented like the lines beside it, or a bracket is not closed',
  BAD_DQ_ESCAPE: 'this text has a lone backslash; write \\\\ or /',
  BAD_SCALAR_START: 'text that starts with this character goes in quotes',
  MISSING_CHAR: 'a quote, a comma, a colon or a dash is missing',
  MULTIPLE_DOCS: 'a second document starts here',
};

export function formatOf(path: string): 'json' | 'toml' | 'yaml' {
  const extension = extname(path).toLowerCase();
  return extension === '.toml' ? 'toml' : /^\.ya?ml$/.test(extension) ? 'yaml' : 'json';
}

/** Strips indentation, comments and lines with no `=` first, since `parseEnv` adds them to the next name. */
export function parseDotenv(text: string): Record<string, string> {
  const quotedValueOrNoise = /(=[ \t]*(["'`]).*?\2)|^[ \t]*#[^\n]*|^[^=\n]*$|^[ \t]+/gms;
  // `parseEnv` drops a lone CR, which would join a value and the secrets after it.
  return parseEnv(`${text.replace(/\r\n?/g, '\n').replace(quotedValueOrNoise, '$1')}\n`) as Record<string, string>;
}

/** Errors give a position and never quote the file, whose lines hold secrets. */
export async function parseDocument(path: string, text: string): Promise<ConfigDocument> {
  try {
    return await { json: parseJson, toml: parseToml, yaml: parseYaml }[formatOf(path)](path, text);
  } catch (error) {
    throw error instanceof RangeError ? new PatchbayError('INVALID_CONFIG', `${path} is nested too deeply.`) : error;
  }
}

function syntaxError(path: string, position: string, reason: string): PatchbayError {
  return new PatchbayError('INVALID_CONFIG', `${path}, ${position}: ${reason}.`);
}

/** Explains a syntax error that pasting from a web page causes: a Markdown fence, or an invisible character. */
function pastingMistake(rest: string): string | undefined {
  if (rest.startsWith('```')) return 'this is a Markdown fence; remove it';
  const found = /^[ \t]*((?! )[\p{Z}\p{Cf}])/u.exec(rest)?.[1]?.codePointAt(0);
  if (found === undefined) return undefined;
  return `this is the invisible character U+${found.toString(16).toUpperCase().padStart(4, '0')}; type a plain space`;
}

async function parseToml(path: string, text: string): Promise<ConfigDocument> {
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

function positionIn(text: string, offset: number): string {
  const lines = text.slice(0, offset).split(/\r\n?|\n/);
  return `line ${lines.length}, column ${(lines.at(-1)?.length ?? 0) + 1}`;
}

async function parseYaml(path: string, given: string): Promise<ConfigDocument> {
  const { parseDocument: parse, visit } = await import('yaml');
  const text = given.replace(/\r\n?/g, '\n');
  // YAML reads a non-ASCII space as part of a key, so the field next to it would be lost silently.
  const pasted = /^[ \t-]*(?:\w+: *)?(?=[\u00a0\u2000-\u200b\u3000])|^(?=```)/m.exec(text);
  if (pasted) {
    const offset = pasted.index + pasted[0].length;
    throw syntaxError(path, positionIn(text, offset), pastingMistake(text.slice(offset)) ?? 'this is not YAML');
  }
  const document = parse(text, { merge: true, prettyErrors: false, logLevel: 'error' });
  const [first] = document.errors;
  if (first) {
    const reason = YAML_ERRORS[first.code] ?? 'this is not YAML; check its indentation and quotes';
    throw syntaxError(path, positionIn(text, first.pos[0]), reason);
  }
  visit(document, {
    Scalar(_, node) {
      if (typeof node.value === 'number' && String(node.value) !== node.source) node.value = node.source;
    },
  });
  let root: unknown;
  try {
    root = document.toJS();
  } catch {
    throw new PatchbayError('INVALID_CONFIG', `${path} has an alias (*name) with no anchor, or too many aliases.`);
  }
  if (isRecord(root)) return { root, warnings: [] };
  throw syntaxError(path, positionIn(text, 0), root === null ? 'the file is empty' : 'names and values are expected');
}

async function parseJson(path: string, text: string): Promise<ConfigDocument> {
  // package.json gives a bundler the ES build, which Node cannot run, and Node the other, which cannot be bundled.
  const { parseTree, printParseErrorCode } = await import('#jsonc-parser');
  const errors: ParseError[] = [];
  const tree = parseTree(text, errors, { allowTrailingComma: true });
  const [first] = errors;
  if (first) {
    const reason =
      pastingMistake(text.slice(first.offset)) ?? JSON_ERRORS[printParseErrorCode(first.error)] ?? 'this is not JSON';
    if (tree?.type === 'string' && text[first.offset] === ':') {
      throw syntaxError(path, positionIn(text, tree.offset), 'the { } around the whole file are missing');
    }
    throw syntaxError(path, positionIn(text, first.offset), text.trim() === '' ? 'the file is empty' : reason);
  }

  const repeated: Node[] = [];
  const root = tree && valueOf(tree, text, repeated);
  if (!isRecord(root)) throw syntaxError(path, positionIn(text, tree?.offset ?? 0), 'an object in { } is expected');
  const warningOf = ({ offset, value }: Node): string =>
    `${path}, ${positionIn(text, offset)}: ${quoted(value)} is given twice, and the last one counts.`;
  return { root, warnings: repeated.slice(0, 10).map(warningOf) };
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
