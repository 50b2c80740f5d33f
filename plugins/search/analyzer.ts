import { stemmer } from 'stemmer';
import { isRecord, PatchbayError, quoted } from '../../src/plugin/index.js';
import {
  CHINESE_STOP_WORDS,
  DEFAULT_GLOSSARY,
  DEFAULT_SYNONYMS,
  type KeywordSearchOptions,
  STOP_WORDS,
  WEAK_TERMS,
} from './vocabulary.js';

const UNSPACED_SCRIPTS = String.raw`\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}\p{sc=Thai}ー`;
const UNSPACED = new RegExp(`^[${UNSPACED_SCRIPTS}]`, 'u');
/** Matches a run of a script without spaces, a word or a number. The length bounds keep blobs out of the stemmer. */
const RUN = new RegExp(
  String.raw`[${UNSPACED_SCRIPTS}]{1,1000}|(?:(?![${UNSPACED_SCRIPTS}])[\p{L}\p{M}]){1,64}|\p{N}{1,64}`,
  'gu',
);
/** Splits `readFile` and `HTTPServer`, and leaves `URLs` whole. */
export const CAMEL_HUMP = /(?<=\p{Ll})(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll}{2})/u;
const FILE_PATH = /(?<![\w:/.~\\])(?:~|\.{1,2}|[A-Za-z]:)?(?:[/\\][\w.-]+){2,32}/g;

const WEAK_WEIGHT = 0.3;
const PATH_WEIGHT = 0.15;
const REPETITION_POWER = 0.3;

const MAX_CACHED_RUNS = 20_000;
/** V8 keeps a longer substring as a view, which would hold its whole text in memory. */
const MAX_CACHED_RUN_LENGTH = 12;

export const isUnspaced = (term: string): boolean => UNSPACED.test(term);

export class Analyzer {
  static #standard: Analyzer | undefined;
  /** Maps a stem, or a word of a script without spaces, to the terms that replace it. */
  readonly #glossary = new Map<string, readonly string[]>();
  readonly #synonyms = new Map<string, readonly string[]>();
  /** The words at which a run of unspaced script is split. */
  readonly #unspacedWords: RegExp;
  /** A cache: catalogues repeat a few thousand words, and stemming is much of the cost of indexing. */
  readonly #termsByRun = new Map<string, readonly string[]>();

  /** Built at its first use, and shared by every index that has no vocabulary of its own. */
  static standard(): Analyzer {
    return (Analyzer.#standard ??= new Analyzer({}));
  }

  /** `undefined` if the options keep the default vocabulary. */
  static custom(options: KeywordSearchOptions): Analyzer | undefined {
    return options.synonyms === undefined && options.glossary === undefined ? undefined : new Analyzer(options);
  }

  private constructor({ synonyms = DEFAULT_SYNONYMS, glossary = DEFAULT_GLOSSARY }: KeywordSearchOptions) {
    if (!areWordLists(synonyms)) throw invalid('"synonyms" must be a list of lists of words');
    if (!isRecord(glossary) || !areWordLists(Object.values(glossary))) {
      throw invalid('"glossary" must be an object with a list of words under each key');
    }
    for (const [meaning, words] of Object.entries(glossary)) {
      const terms = runsOf(meaning).flatMap((run) => (isUnspaced(run) ? pairsOf(run) : stemsOf(run)));
      for (const word of words) this.#glossary.set(keyOf(word, 'glossary'), terms);
    }
    for (const group of synonyms) {
      const terms = group.map((word) => keyOf(word, 'synonyms')).flatMap((key) => this.#glossary.get(key) ?? key);
      for (const term of terms) {
        this.#synonyms.set(term, [...this.synonymsOf(term), ...terms.filter((other) => other !== term)]);
      }
    }
    const words = [...this.#glossary.keys(), ...this.#synonyms.keys(), ...CHINESE_STOP_WORDS].filter(isUnspaced);
    this.#unspacedWords = new RegExp(`(${words.sort((a, b) => b.length - a.length).join('|')})`);
  }

  synonymsOf(term: string): readonly string[] {
    return this.#synonyms.get(term) ?? [];
  }

  /** The terms of a text, in order: stems of words, and pairs of characters where there are no spaces. */
  termsOf(text: string): string[] {
    const terms: string[] = [];
    // Not `flatMap`, which takes several times as long.
    for (const run of runsOf(text)) terms.push(...(this.#termsByRun.get(run) ?? this.#analyze(run)));
    return terms;
  }

  /** A query's terms, with their weights. */
  weighQuery(query: string): Map<string, number> {
    const weights = new Map<string, number>();
    // A path is an argument for the tool. Whether it is a file or a directory matters more than the names in it.
    const prose = query.replace(FILE_PATH, (path) => {
      for (const term of this.termsOf(path)) weights.set(term, PATH_WEIGHT);
      const extension = /\.(\w+)\.?$/.exec(path)?.[1];
      return extension ? ` file ${extension} ` : ' directory ';
    });
    const counts = new Map<string, number>();
    for (const term of this.termsOf(prose)) counts.set(term, (counts.get(term) ?? 0) + 1);
    for (const [term, count] of counts) {
      weights.set(term, count ** REPETITION_POWER * (WEAK_TERMS.has(term) ? WEAK_WEIGHT : 1));
    }
    return weights;
  }

  #analyze(run: string): readonly string[] {
    const terms = isUnspaced(run)
      ? run.split(this.#unspacedWords).flatMap((part) => this.#unspacedTerms(part))
      : stemsOf(run).flatMap((stem) => this.#glossary.get(stem) ?? stem);
    if (this.#termsByRun.size === MAX_CACHED_RUNS) this.#termsByRun.clear();
    if (run.length <= MAX_CACHED_RUN_LENGTH) this.#termsByRun.set(run, terms);
    return terms;
  }

  #unspacedTerms(part: string): readonly string[] {
    if (CHINESE_STOP_WORDS.includes(part)) return [];
    return this.#glossary.get(part) ?? (this.#synonyms.has(part) ? [part] : pairsOf(part));
  }
}

function runsOf(text: string): string[] {
  const unaccented = text
    .normalize('NFKD')
    .replace(/[\u0300-\u036f]/g, '')
    .normalize('NFC');
  return unaccented.match(RUN) ?? [];
}

function stemsOf(run: string): string[] {
  return run
    .split(CAMEL_HUMP)
    .map((word) => word.toLowerCase())
    .filter((word) => !STOP_WORDS.has(word))
    .map(stemmer);
}

function pairsOf(run: string): string[] {
  const characters = Array.from(run);
  return characters.length < 2 ? characters : characters.slice(1).map((second, at) => `${characters[at]}${second}`);
}

const invalid = (problem: string): PatchbayError => new PatchbayError('INVALID_CONFIG', `The search's ${problem}.`);

const areWordLists = (lists: unknown): boolean =>
  Array.isArray(lists) && lists.every((list) => Array.isArray(list) && list.every((word) => typeof word === 'string'));

/** The form in which a word of the vocabulary is looked up. */
function keyOf(word: string, option: keyof KeywordSearchOptions): string {
  const [key, ...more] = runsOf(word).flatMap((run) => (isUnspaced(run) ? run : stemsOf(run)));
  if (key !== undefined && more.length === 0) return key;
  const problem = key === undefined ? 'is too common to be searched for' : 'is read as several words';
  throw invalid(`"${option}" cannot list ${quoted(word)}, which ${problem}`);
}
