import { jsonEscape } from '../../support/json/json.js';
import { oneLine, printable } from '../../support/text/text.js';

const IDENTIFIER = /^[A-Za-z_$][\w$]*$/;

/** JSON as a literal type, with control and invisible characters escaped. */
export function literal(json: string): string {
  return json.replace(/[\u007f-\uffff]+/g, (run) => (printable(run) === run ? run : run.replace(/./gs, jsonEscape)));
}

export function propertyName(name: string): string {
  return IDENTIFIER.test(name) ? name : literal(JSON.stringify(name));
}

export function propertyAccess(name: string): string {
  return IDENTIFIER.test(name) ? `.${name}` : `[${propertyName(name)}]`;
}

/** A doc comment, or `''` if there is nothing to say. Without `indent`, it is one line. */
export function comment(description: string, tags: readonly string[] = [], indent?: string): string {
  // At the start of a word, `@` could be a tag or a directive to the compiler.
  const prose = printable(description).replace(/(?<![\w\\])@/g, '\\@');
  const text = `${prose.trim()} ${tags.map(literal).join(' ')}`.trim().replaceAll('*/', '*\\/');
  if (text === '') return '';
  if (indent === undefined || !text.includes('\n')) return `/** ${text.includes('\n') ? oneLine(text) : text} */`;
  const lines = text.split('\n').map((line) => `${indent} * ${line}`.trimEnd());
  return `/**\n${lines.join('\n')}\n${indent} */`;
}

export class TypeNames {
  /** Starts with the names that printed types already use. */
  readonly #counts = new Map(['Record', 'Promise', 'Tools'].map((name) => [name, 1]));

  next(words: string): string {
    const parts = words.slice(0, 100).match(/[A-Za-z\d]+/g) ?? [];
    const joined = parts.map((part) => part.charAt(0).toUpperCase() + part.slice(1)).join('');
    const stem = /^[A-Z]/.test(joined) ? joined : `Type${joined}`;
    const count = (this.#counts.get(stem) ?? 0) + 1;
    this.#counts.set(stem, count);
    return count === 1 ? stem : `${stem}_${count}`;
  }
}
