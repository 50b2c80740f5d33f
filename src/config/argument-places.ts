import type { TextPlace } from './host-profile.js';

interface ScriptRunner {
  readonly program: RegExp;
  /** The option that announces the script. With none, all of the program's arguments go to a shell. */
  readonly option?: RegExp;
  /** Whether the script is the rest of the line, and not one argument. */
  readonly takesRest?: boolean;
  readonly place?: TextPlace;
}

const RUNNERS: readonly ScriptRunner[] = [
  { program: /^((ba|z|da|k|a|fi|t?c)?sh|su|nu|\$\{?(env:)?shell\}?)$/, option: /^(-[a-z]*c[a-z]*|--command)$/ },
  { program: /^(node|bun|deno|tsx|python[\d.]*|ruby|perl|php)$/, option: /^(-[cepr]|(--)?eval)$/ },
  { program: /^(npx|npm)$/, option: /^(-c|--call)$/ },
  { program: /^nix-shell$/, option: /^--(run|command)$/ },
  { program: /^(pwsh|powershell)$/, option: /^-c(ommand)?$/i, takesRest: true },
  { program: /^cmd$/, option: /^\/[ck]$/i, takesRest: true, place: 'batch' },
  { program: /^(ssh|wsl)$/, takesRest: true },
];

/** For each word of a command line, whether it is a script. The shell may come later, as in `docker run image sh -c`. */
export function argumentPlaces(words: readonly string[]): TextPlace[] {
  let runner: ScriptRunner | undefined;
  let isScriptNext = false;
  let rest: TextPlace = 'argument';
  return words.map((word) => {
    if (rest === 'script') return rest;
    if (isScriptNext && !word.startsWith('-')) {
      [runner, isScriptNext] = [undefined, false];
      return 'script';
    }
    const place = rest;
    const name = word.replace(/^.*[\\/]|\.exe$/gis, '').toLowerCase();
    const isOption = runner?.option?.test(word) ?? false;
    if (!isOption) runner = RUNNERS.find(({ program }) => program.test(name)) ?? runner;
    if (runner && (isOption || !runner.option)) {
      if (runner.takesRest) rest = runner.place ?? 'script';
      else isScriptNext = true;
    }
    return place;
  });
}
