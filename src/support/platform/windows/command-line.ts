/** A single quote, a double quote with the backslashes before it, other backslashes, or any other character. */
const PART = /(?<single>')|(?<slashes>\\*)(?<quote>")|\\+|[^]/y;
const PATH_WITH_QUOTE = /^(-[\w-]+=)?([a-z]:|\.{1,2}|\\)\\.*"/is;
/** The longest line that cmd.exe takes. */
const MAX_BATCH_LINE_CHARS = 8191;

/**
 * Splits a line as Microsoft's C runtime does: a backslash is ordinary text, unless a double quote follows. Single
 * quotes group too, as in PowerShell and in lines written for Unix, but not inside a word such as `C:\Users\O'Neil`.
 */
export function splitCommand(line: string): string[] {
  const words: string[] = [];
  let word: string | undefined;
  let isQuoted = false;
  for (let at = 0; at < line.length; ) {
    PART.lastIndex = at;
    const { 0: text, groups: { single, slashes = '', quote } = {} } = PART.exec(line)!;
    at += text.length;
    if (quote) {
      const isDoubled = slashes.length % 2 === 0 && isQuoted && line[at] === '"';
      const isText = slashes.length % 2 === 1 || isDoubled;
      word = (word ?? '') + slashes.slice(0, slashes.length >> 1) + (isText ? '"' : '');
      if (isDoubled) at++;
      if (!isText) isQuoted = !isQuoted;
    } else if (single && !isQuoted && (word === undefined || word.endsWith('='))) {
      const end = line.indexOf("'", at);
      if (end < 0) throw new Error('has a quote that is not closed');
      [word, at] = [(word ?? '') + line.slice(at, end), end + 1];
    } else if (isQuoted || !/[ \t\r\n]/.test(text)) {
      word = (word ?? '') + text;
    } else if (word !== undefined) {
      words.push(word);
      word = undefined;
    }
  }
  if (word !== undefined) words.push(word);
  // No path has a quote in it, so this is `"C:\data\"`, whose last quote was meant to close it.
  if (words.some((one) => PATH_WITH_QUOTE.test(one))) {
    throw new Error('has a quoted path that ends in a backslash, which makes the quote part of it. Leave that one out');
  }
  if (isQuoted) throw new Error('has a quote that is not closed');
  return words;
}

/**
 * The arguments with which cmd.exe runs a batch file, such as `npx.cmd`. It reads them twice, as the file passes `%*`
 * on. Both times they are inside double quotes, where `&`, `|`, `<`, `>` and `^` are text.
 */
export function batchArguments(file: string, args: readonly string[]): string[] {
  const why = 'It is a batch file, so cmd.exe runs it, which';
  const remedy = 'Start the program that it runs, or pass the text in "env".';
  if (args.some((text) => /[\r\n]/.test(text)))
    throw new Error(`${why} would cut an argument at a line break. ${remedy}`);
  const line = [inQuotes(file), ...args.map((text) => (/^[\w@+:./\\-]+$/.test(text) ? text : inQuotes(text)))].join(
    ' ',
  );
  if (line.length > MAX_BATCH_LINE_CHARS) {
    throw new Error(`${why} takes at most ${MAX_BATCH_LINE_CHARS} characters of arguments. ${remedy}`);
  }
  // No AutoRun commands from the registry, `%cd:~,%` is understood, `!` is text, and only the outer quotes are removed.
  return ['/d', '/e:on', '/v:off', '/s', '/c', `"${line}"`];
}

function inQuotes(text: string): string {
  const escaped = text
    .replace(/\\+/g, (slashes, at: number) =>
      (text[at + slashes.length] ?? '"') === '"' ? slashes + slashes : slashes,
    )
    // cmd.exe does not know `\"`. Two quotes leave it inside the quoted text, and the C runtime reads them as one.
    .replaceAll('"', '""')
    // Quotes do not stop `%NAME%`. So an empty part of a variable follows each `%`, and no name can start there.
    .replaceAll('%', '%%cd:~,%');
  return `"${escaped}"`;
}
