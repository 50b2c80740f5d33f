// Files that the package writes for a repository, and that people review: a lock, or a recording of calls.
import { readFileSync, statSync } from 'node:fs';
import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { messageOf, PatchbayError } from '../../contracts/errors.js';
import { type Rule, rules, sentence } from '../options/check.js';
import { withHome } from '../process/paths.js';
import { decodeText } from '../text/decode.js';
import { isDeeplyNested } from '../json/deep-json.js';
import { parseExactly, stringifyExactly } from '../json/exact-json.js';
import { isRecord, isString, jsonEscape } from '../json/json.js';

const MAX_FILE_BYTES = 128 * 2 ** 20;
const MAX_DEPTH = 1000;
/** Controls and the characters that hide or reorder text. `JSON.stringify` escapes only those below U+0020. */
const INVISIBLE = /[\u007f-\u009f\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]/gu;

export interface FileKind {
  /** Such as `lock file`. */
  readonly noun: string;
  readonly version: number;
  /** A sentence on how to get a good file. */
  readonly remedy: string;
}

export const PATH_RULE: Rule = rules.custom(
  'a path or a file URL',
  (value) => value instanceof URL || (isString(value) && value !== ''),
);

export const pathOf = (location: string | URL): string =>
  location instanceof URL ? fileURLToPath(location) : resolve(withHome(location));

/** Reads and checks one file. Each of its errors names the file, and quotes none of its text. */
export class JsonFile {
  /** Begins a sentence about the file. */
  readonly subject: string;

  /** `path` is left out for content that the user has read already. */
  constructor(
    private readonly kind: FileKind,
    readonly path?: string,
  ) {
    this.subject = path === undefined ? `The ${kind.noun}` : `The ${kind.noun} ${path}`;
  }

  damaged(cause: string): PatchbayError {
    return this.#refusal(`is damaged: ${cause.replace('no option', 'an unknown field')}`);
  }

  read(): Record<string, unknown> {
    const path = this.path!;
    const reading = <T>(work: () => T): T => {
      try {
        return work();
      } catch (error) {
        const isMissing = (error as NodeJS.ErrnoException).code === 'ENOENT';
        throw this.#refusal(isMissing ? 'does not exist' : `cannot be read: ${messageOf(error)}`);
      }
    };
    this.assertFits(reading(() => statSync(path).size));
    const bytes = reading(() => readFileSync(path));
    const text = decodeText(bytes);
    if (text === undefined)
      throw new PatchbayError('INVALID_CONFIG', `${this.subject} is not UTF-8 text. Save it as UTF-8.`);
    return this.parse(text);
  }

  parse(text: string): Record<string, unknown> {
    let content: unknown;
    try {
      content = parseExactly(text);
    } catch (error) {
      if (/^<{7} /m.test(text)) throw this.damaged('it has a merge conflict');
      const [, position] = /position (\d+)/.exec(messageOf(error)) ?? [];
      const line = text.slice(0, Number(position)).split('\n').length;
      throw this.damaged(`it is not JSON${position ? `, at line ${line}` : ''}`);
    }
    return this.check(content);
  }

  /** Checks the version, and returns the other members. */
  check(content: unknown): Record<string, unknown> {
    const { version, ...rest } = isRecord(content) ? content : ({} as Record<string, unknown>);
    if (Number.isInteger(version) && (version as number) > this.kind.version) {
      const message = `${this.subject} has format version ${version as number}, and this release reads version ${this.kind.version}. Upgrade mcp-patchbay.`;
      throw new PatchbayError('INVALID_CONFIG', message);
    }
    if (version !== this.kind.version) throw this.damaged(`it needs "version": ${this.kind.version}`);
    if (isDeeplyNested(rest, MAX_DEPTH)) throw this.damaged(`it has more than ${MAX_DEPTH} levels`);
    return rest;
  }

  /** The file's text. Invisible characters are escaped, so that a reviewer sees them. */
  print(members: object): string {
    const json = stringifyExactly({ version: this.kind.version, ...members }, 2);
    const text = `${json.replace(INVISIBLE, (found) => found.replace(/./gs, jsonEscape))}\n`;
    this.assertFits(Buffer.byteLength(text));
    return text;
  }

  assertFits(bytes: number): void {
    if (bytes > MAX_FILE_BYTES)
      throw new PatchbayError('TOO_LARGE', `${this.subject} is larger than ${MAX_FILE_BYTES} bytes.`);
  }

  #refusal(problem: string): PatchbayError {
    return new PatchbayError('INVALID_CONFIG', `${sentence(this.subject, problem)} ${this.kind.remedy}`);
  }
}
