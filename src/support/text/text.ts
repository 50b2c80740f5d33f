// C0 and C1 controls, line separators, and the marks that reorder or hide text.
const UNPRINTABLE = /[\p{Cc}\u061c\u200b\u200e\u200f\u2028-\u202e\u2066-\u2069\ufeff\u{e0000}-\u{e007f}]/gu;

const escape = (character: string): string => `\\u{${character.codePointAt(0)?.toString(16)}}`;

/** Makes untrusted text safe for a terminal. Line feeds and tabs stay; other controls show as escapes. */
export function printable(text: string): string {
  return text
    .replaceAll('\r\n', '\n')
    .replace(UNPRINTABLE, (found) => ('\n\t'.includes(found) ? found : escape(found)));
}

/** Like `printable`, but on one line, so that untrusted text cannot imitate another line of output. */
export function oneLine(text: string): string {
  return printable(text).replace(/\s+/g, ' ').trim();
}

export const escapeRegExp = (text: string): string => text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');

export function truncate(text: string, maxLength: number): string {
  return text.length <= maxLength ? text : `${text.slice(0, maxLength - 1).replace(/[\ud800-\udbff]$/, '')}…`;
}

/** An untrusted name for a message: in quotes, on one line, and at most 200 characters. */
export function quoted(name: string): string {
  return `"${oneLine(truncate(name, 200))}"`;
}

/** `stem`, or else the first of `stem-2`, `stem-3` and so on that is not taken. */
export function unusedName(stem: string, isTaken: (name: string) => boolean): string {
  let name = stem;
  for (let count = 2; isTaken(name); count++) name = `${stem}-${count}`;
  return name;
}
