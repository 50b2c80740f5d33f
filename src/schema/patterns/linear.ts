import { RE2JS } from 're2js';
import { type TimeLimit, withRetries } from '../time-limit.js';
import { type Flags, mayMatchNonAscii, namesNonAscii, type Term } from './syntax.js';

/** The worst cost of one re2js instruction, in `RegExp` steps. */
const STEPS_PER_INSTRUCTION = 100;
/** Without the `u` flag each surrogate is a character. RE2 would pair them, so they are moved to a free plane. */
const SURROGATE_SHIFT = 0x10000;
const SURROGATES = /[\ud800-\udfff]/g;
const NOTHING = '[^\\x{0}-\\x{10ffff}]';

/** Consecutive code points, as a text. Leading and trailing surrogates are in separate blocks, so that none pair up. */
interface Block {
  readonly first: number;
  readonly text: string;
}

export interface LinearMatcher {
  readonly stepsPerCharacter: number;
  test(text: string): boolean;
}

/**
 * Matches in linear time with re2js, and gives the same results as `RegExp`. It rejects for what RE2 cannot express,
 * and once `performance.now()` has passed the deadline.
 */
export async function linearMatcher(
  pattern: Term,
  flags: Flags,
  deadline: number,
  limit: TimeLimit,
): Promise<LinearMatcher> {
  const expression = await expressionOf(pattern, flags, deadline, limit);
  const compile = (): RE2JS => RE2JS.compile(expression);
  let intact: RE2JS | undefined = await withRetries(compile, limit);
  return {
    stepsPerCharacter: intact.programSize() * STEPS_PER_INSTRUCTION,
    test(text) {
      // A time limit may interrupt a match and corrupt the program's caches, so it is kept only after a full match.
      const program = intact ?? compile();
      intact = undefined;
      const matches = program.test(flags ? text : text.replace(SURROGATES, shifted));
      intact = program;
      return matches;
    },
  };
}

async function expressionOf(pattern: Term, flags: Flags, deadline: number, limit: TimeLimit): Promise<string> {
  // The first pass finds the classes. One Unicode property takes tens of milliseconds, so each has its own time limit.
  const classes = new Map<string, string>();
  await withRetries(() => translate(pattern, flags, (source) => classes.set(source, '').get(source)!), limit);
  const writeClass = classWriter(flags);
  for (const source of classes.keys()) {
    if (performance.now() > deadline) throw new Error('The pattern has too many classes.');
    classes.set(source, await withRetries(() => writeClass(source), limit));
  }
  return withRetries(() => translate(pattern, flags, (source) => classes.get(source)!), limit);
}

const shifted = (surrogate: string): string => String.fromCodePoint(surrogate.charCodeAt(0) + SURROGATE_SHIFT);
const escaped = (codePoint: number): string => `\\x{${codePoint.toString(16)}}`;

function translate(term: Term, flags: Flags, classOf: (source: string) => string): string {
  const write = (part: Term): string => translate(part, flags, classOf);
  switch (term.kind) {
    case 'character':
      return classOf(term.source);
    case 'assertion':
      if (flags && term.source === '\\B') throw new Error('V8 finds \\B inside a surrogate pair, and RE2 does not.');
      return term.source;
    case 'sequence':
      return term.terms.map(write).join('');
    case 'choice':
      return `(?:${term.terms.map(write).join('|')})`;
    case 'repeat':
      return `${write(term.body)}{${term.min},${term.max === Infinity ? '' : term.max}}`;
    default:
      throw new Error('RE2 has no lookarounds or backreferences.');
  }
}

/** Gives a function that writes a character term as RE2's class of the same code points. */
function classWriter(flags: Flags): (source: string) => string {
  const ascii = [block(0, 0x7f)];
  const basicPlane = flags
    ? [block(0, 0xdbff), block(0xdc00, 0xffff)]
    : [block(0, 0xd7ff), { ...block(0xd800, 0xdfff), first: 0xd800 + SURROGATE_SHIFT }, block(0xe000, 0xffff)];
  let astralPlanes: Block | undefined;

  function astralRangesOf(source: string): string[] {
    if (namesNonAscii(source)) return rangesIn((astralPlanes ??= block(0x10000, 0x10ffff)), source, flags);
    return new RegExp(source, flags).test('\u{10000}') ? [`${escaped(0x10000)}-${escaped(0x10ffff)}`] : [];
  }

  return (source) => {
    const codePoint = source.codePointAt(0) ?? 0;
    if (codePoint > 0xdfff || (codePoint > 0x7f && codePoint < 0xd800)) return escaped(codePoint);
    const ranges = (mayMatchNonAscii(source) ? basicPlane : ascii).flatMap((each) => rangesIn(each, source, flags));
    if (flags) ranges.push(...astralRangesOf(source));
    return ranges.length > 0 ? `[${ranges.join('')}]` : NOTHING;
  };
}

/** Asks `RegExp` which code points a character term matches, since RE2 differs on `.`, `\s` and Unicode properties. */
function rangesIn({ first, text }: Block, source: string, flags: Flags): string[] {
  const width = flags && first > 0xffff ? 2 : 1;
  return Array.from(text.matchAll(new RegExp(`(?:${source})+`, `g${flags}`)), ({ index, 0: run }) => {
    const from = first + index / width;
    return `${escaped(from)}-${escaped(from + run.length / width - 1)}`;
  });
}

function block(first: number, last: number): Block {
  const units = new Uint16Array(2 * (last - first + 1));
  let length = 0;
  for (let code = first; code <= last; code++) {
    if (code > 0xffff) units[length++] = 0xd7c0 + (code >> 10);
    units[length++] = code > 0xffff ? 0xdc00 + (code & 0x3ff) : code;
  }
  return { first, text: Buffer.from(units.buffer, 0, 2 * length).toString('utf16le') };
}
