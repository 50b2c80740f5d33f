import type { TextPlace } from './host-profile.js';

interface ScriptRunner {
  readonly program: RegExp;
  /** The option that announces the script. */
  readonly option: RegExp;
  /** A word after which the options are no longer the runner's, but those of the file or package that it runs. */
  readonly operand: RegExp;
  /** Whether the script is the rest of the line, and not one argument. */
  readonly takesRest?: boolean;
  readonly place?: TextPlace;
}

const ANY_WORD = /^[^-]/;
/** For runners with options whose values are plain words, as in `bash -o pipefail -c`. */
const FILE = /^[^-].*\.(\w*sh|ps1)$|^\.{0,2}\//i;

const RUNNERS: readonly ScriptRunner[] = [
  {
    program: /^((ba|z|da|k|a|fi|t?c)?sh|su|nu|\$\{?(env:)?shell\}?)$/,
    option: /^(-[abd-z]*c[a-z]*|--command)$/,
    operand: FILE,
  },
  { program: /^(node|bun|deno|tsx|ruby|perl)$/, option: /^(-[ep]|(--)?eval)$/, operand: ANY_WORD },
  { program: /^python[\d.]*$/, option: /^-c$/, operand: ANY_WORD },
  { program: /^php$/, option: /^-r$/, operand: ANY_WORD },
  { program: /^(npx|npm)$/, option: /^(-c|--call)$/, operand: /^(?!exec$)[^-]/ },
  { program: /^nix-shell$/, option: /^--(run|command)$/, operand: /^--$/ },
  { program: /^(pwsh|powershell)$/, option: /^-c(ommand)?$/i, operand: FILE, takesRest: true },
  { program: /^cmd$/, option: /^\/[ck]$/i, operand: /^[^/]/, takesRest: true, place: 'batch' },
];
/** The options of `ssh` that take the next word as their value. */
const SSH_VALUE_OPTION = /^-[46AaCfGgKkMNnqsTtVvXxYy]*[BbcDEeFIiJLlmOoPpQRSWw]$/;

/** A program's name, from a bare word or an absolute path. Not from an image or package such as `mcp/ssh`. */
function programIn(word: string): string {
  if (word.includes('/') && !/^([/.~$]|[a-z]:)/i.test(word)) return '';
  return word
    .slice(Math.max(word.lastIndexOf('/'), word.lastIndexOf('\\')) + 1)
    .toLowerCase()
    .replace(/\.exe$/, '');
}

/** The index of the first word that `wsl` or `ssh` hands to another system's shell. */
function remoteStart(words: readonly string[]): number {
  const start = programIn(words[0] ?? '') === 'cmd' ? 2 : 0;
  const program = programIn(words[start] ?? '');
  if (program !== 'ssh') return program === 'wsl' ? start + 1 : Infinity;
  const host = words.findIndex(
    (word, at) => at > start && ANY_WORD.test(word) && !SSH_VALUE_OPTION.test(words[at - 1]!),
  );
  return host < 0 ? Infinity : host + 1;
}

/** For each word of a command line, whether it is a script. The shell may come later, as in `docker run image sh -c`. */
export function argumentPlaces(words: readonly string[]): TextPlace[] {
  const remote = remoteStart(words);
  let runner: ScriptRunner | undefined;
  let isScriptNext = false;
  let rest: TextPlace = 'argument';
  return words.map((word, index) => {
    if (rest === 'script' || index >= remote) return 'script';
    if (isScriptNext && !word.startsWith('-')) {
      [runner, isScriptNext] = [undefined, false];
      return 'script';
    }
    const place = rest;
    if (runner?.option.test(word)) {
      if (runner.takesRest) rest = runner.place ?? 'script';
      else isScriptNext = true;
    } else {
      const name = programIn(word);
      runner = RUNNERS.find(({ program }) => program.test(name)) ?? (runner?.operand.test(word) ? undefined : runner);
    }
    return place;
  });
}
