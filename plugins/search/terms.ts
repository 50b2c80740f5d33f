import { stemmer } from 'stemmer';
import { CHINESE_STOP_WORDS, GLOSSARY, STOP_WORDS, WEAK_TERMS } from './vocabulary.js';

const UNSPACED_SCRIPTS = String.raw`\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}\p{sc=Thai}ー`;
const UNSPACED = new RegExp(`^[${UNSPACED_SCRIPTS}]`, 'u');
/** A run of unspaced script, a word or a number. The bounds keep a blob in a description from the stemmer. */
const RUN = new RegExp(
  String.raw`[${UNSPACED_SCRIPTS}]{1,1000}|(?:(?![${UNSPACED_SCRIPTS}])[\p{L}\p{M}]){1,64}|\p{N}{1,64}`,
  'gu',
);
/** Splits `readFile` and `HTTPServer`, and leaves `URLs` whole. */
const CAMEL_HUMP = /(?<=\p{Ll})(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll}{2})/u;
const KNOWN_CHINESE = new RegExp(
  `(${[...GLOSSARY.keys(), ...CHINESE_STOP_WORDS].sort((a, b) => b.length - a.length).join('|')})`,
);
const FILE_PATH = /(?<![\w:/.~\\])(?:~|\.{1,2}|[A-Za-z]:)?(?:[/\\][\w.-]+){2,32}/g;

const WEAK_WEIGHT = 0.3;
const PATH_WEIGHT = 0.15;
const REPETITION_POWER = 0.3;

/** Catalogues use the same few thousand words over and over, and stemming them is much of the cost of an index. */
const termsByRun = new Map<string, readonly string[]>();
const MOST_REMEMBERED_RUNS = 20_000;
/** V8 keeps a longer substring as a view, which would hold its whole text in memory. */
const LONGEST_REMEMBERED_RUN = 12;

export const isUnspaced = (term: string): boolean => UNSPACED.test(term);

/** The searchable terms of a text, in order: stems of words, and pairs of characters where there are no spaces. */
export function termsOf(text: string): string[] {
  const unaccented = text
    .normalize('NFKD')
    .replace(/[\u0300-\u036f]/g, '')
    .normalize('NFC');
  const terms: string[] = [];
  // Not `flatMap`, which takes several times as long.
  for (const run of unaccented.match(RUN) ?? []) terms.push(...(termsByRun.get(run) ?? analyse(run)));
  return terms;
}

function analyse(run: string): readonly string[] {
  const terms = isUnspaced(run) ? unspacedTerms(run) : stemsOf(run);
  if (termsByRun.size === MOST_REMEMBERED_RUNS) termsByRun.clear();
  if (run.length <= LONGEST_REMEMBERED_RUN) termsByRun.set(run, terms);
  return terms;
}

function stemsOf(run: string): string[] {
  return run
    .split(CAMEL_HUMP)
    .map((word) => word.toLowerCase())
    .filter((word) => !STOP_WORDS.has(word))
    .map(stemmer);
}

function unspacedTerms(run: string): string[] {
  return run.split(KNOWN_CHINESE).flatMap((part) => {
    if (CHINESE_STOP_WORDS.includes(part)) return [];
    const characters = Array.from(part);
    const pairs = characters.slice(1).map((second, index) => `${characters[index]}${second}`);
    return GLOSSARY.get(part) ?? (pairs.length > 0 ? pairs : characters);
  });
}

/** A query's terms, each with how much it matters to the asker. */
export function weighQuery(query: string): Map<string, number> {
  const weights = new Map<string, number>();
  // A path is an argument for the tool: its kind says more than the names in it.
  const prose = query.replace(FILE_PATH, (path) => {
    for (const term of termsOf(path)) weights.set(term, PATH_WEIGHT);
    const extension = /\.(\w+)\.?$/.exec(path)?.[1];
    return extension ? ` file ${extension} ` : ' directory ';
  });
  const counts = new Map<string, number>();
  for (const term of termsOf(prose)) counts.set(term, (counts.get(term) ?? 0) + 1);
  for (const [term, count] of counts) {
    weights.set(term, count ** REPETITION_POWER * (WEAK_TERMS.has(term) ? WEAK_WEIGHT : 1));
  }
  return weights;
}

/** What all spellings of one name share, such as `readFile`, `read_file` and `"Read file"`. */
export function nameKey(name: string): string {
  const folded = name.normalize('NFKC').toLowerCase();
  return folded.replace(/[^\p{L}\p{M}\p{N}]/gu, '') || folded.trim();
}
