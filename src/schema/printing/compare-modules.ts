import { jsonOrNothing } from '../../support/json/json.js';

/** A block comment, a line comment, a string in either quotes, a word or number, or any other character. */
const TOKEN = /\/\*[^]*?(?:\*\/|$)|\/\/.*|"(?:[^"\\\n]|\\.)*"?|'(?:[^'\\\n]|\\.)*'?|[\p{ID_Continue}$]+|\S/gu;
/** Formatters add and remove these. */
const IGNORED_TOKENS = new Set([';', ',', '|', '&', '(']);
const ALIASES = Symbol('everything outside the interface');

interface ModuleDifferences {
  readonly added: string[];
  readonly removed: string[];
  readonly changed: string[];
  /** Whether the aliases differ, or anything else outside the interface. */
  readonly differsElsewhere: boolean;
}

/** Compares two modules of `printToolsModule`, either of which may have been through a formatter or a checkout. */
export function compareModules(saved: string, current: string): ModuleDifferences {
  const [before, after] = [partsOf(saved), partsOf(current)];
  const namesIn = (parts: typeof before): string[] => [...parts.keys()].filter((name) => name !== ALIASES);
  return {
    added: namesIn(after).filter((name) => !before.has(name)),
    removed: namesIn(before).filter((name) => !after.has(name)),
    changed: namesIn(after).filter((name) => before.has(name) && before.get(name) !== after.get(name)),
    differsElsewhere: before.get(ALIASES) !== after.get(ALIASES),
  };
}

/** The text of each member of the first interface, and of everything else, normalised so that layout is ignored. */
function partsOf(source: string): Map<string | typeof ALIASES, string> {
  const tokens = tokensOf(source);
  const open = tokens.indexOf('{', tokens.indexOf('interface'));
  const parts = new Map<string | typeof ALIASES, string>();
  let [start, depth] = [open + 1, 0];
  for (let index = start; open >= 0 && index < tokens.length && depth >= 0; index++) {
    if (tokens[index] === '{') depth++;
    if (tokens[index] !== '}' || --depth !== 0) continue;
    const member = tokens.slice(start, index + 1);
    parts.set(member[member.indexOf(':') - 1]?.slice(1) ?? '', member.join('\n'));
    start = index + 1;
  }
  // Comments above the interface are the user's, such as a licence or a note to a linter.
  const head = tokens.slice(0, open + 1).filter((token) => !token.startsWith('/*'));
  return parts.set(ALIASES, [...head, ...tokens.slice(start)].join('\n'));
}

/** Tokens in a normal form: a property name starts with `.` and a string with `"`, however they were quoted. */
function tokensOf(source: string): string[] {
  const tokens = (source.match(TOKEN) ?? []).filter((token) => !token.startsWith('//') && !IGNORED_TOKENS.has(token));
  return tokens.flatMap((token, index) => {
    const [next, afterNext] = [tokens[index + 1], tokens[index + 2]];
    if (token.startsWith('/*')) return `/*${token.replace(/[\s*]/g, '')}`;
    if (token === ')') return next === '[' ? token : [];
    const isString = /^["']/.test(token);
    const isName = next === ':' || (next === '?' && afterNext === ':');
    if (isName && token !== '?') return `.${isString ? unquoted(token) : token}`;
    return isString ? `"${unquoted(token)}` : token;
  });
}

function unquoted(literal: string): string {
  const inner = literal.slice(1, -1).replace(/\\.|"/g, (found) => ({ "\\'": "'", '"': '\\"' })[found] ?? found);
  return (jsonOrNothing(`"${inner}"`) as string | undefined) ?? literal;
}
