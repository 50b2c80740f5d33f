import { isatty } from 'node:tty';
import { stripVTControlCharacters, styleText } from 'node:util';
import { stringifyExactly } from '../../support/json/exact-json.js';
import { jsonEscape } from '../../support/json/json.js';
import { oneLine, printable } from '../../support/text/text.js';

export type Style = 'bold' | 'dim' | 'red' | 'green' | 'yellow' | 'cyan';

const SPINNER_FRAMES = '⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏';
const SPINNER_FRAME_MS = 100;
/** Quick work shows no progress, which would only flicker. */
const SLOW_AFTER_MS = 400;
const ERASE_LINE = '\r\u001b[2K';

const canRedraw = (stream: NodeJS.WriteStream): boolean => stream.isTTY && process.env.TERM !== 'dumb';

function paintFor(stream: NodeJS.WriteStream, style: Style | undefined, text: string): string {
  const { NO_COLOR, FORCE_COLOR } = process.env;
  const isColoured = !NO_COLOR && (FORCE_COLOR ? !['0', 'false'].includes(FORCE_COLOR) : canRedraw(stream));
  return style && text && isColoured ? styleText(style, text, { validateStream: false }) : text;
}

/** Writes data to stdout and messages to stderr. Control characters in messages are escaped. */
class Terminal {
  readonly isInteractive = process.stdout.isTTY;
  #isProgressShown = false;
  #isSilent = false;
  #isAsking = false;
  #isStdinReserved = false;

  get canAsk(): boolean {
    return !this.#isStdinReserved && [0, 1, 2].every((fd) => isatty(fd));
  }

  /** Turns prompts off, for a command that uses stdin for something else. */
  reserveStdin(): void {
    this.#isStdinReserved = true;
  }

  /** For text on stdout. */
  paint(style: Style | undefined, text: string): string {
    return paintFor(process.stdout, style, text);
  }

  /** Writes to stdout without escaping anything. */
  write(data: string | Uint8Array): void {
    this.#send(process.stdout, data);
  }

  print(line: string): void {
    this.write(`${line}\n`);
  }

  /** Characters that a terminal would act on are escaped, which changes nothing for a parser. */
  json(value: unknown, layout: 'indented' | 'one-line' = 'indented'): void {
    const text = stringifyExactly(value, layout === 'indented' ? 2 : undefined);
    this.print(
      text.replace(/[\u007f-\uffff]+/g, (run) => (printable(run) === run ? run : run.replace(/./gs, jsonEscape))),
    );
  }

  say(message: string): void {
    this.#send(process.stderr, `${indented(message)}\n`);
  }

  note(message: string): void {
    this.#send(process.stderr, `${paintFor(process.stderr, 'dim', indented(message))}\n`);
  }

  warn(message: string): void {
    this.#send(process.stderr, `${paintFor(process.stderr, 'yellow', 'warning:')} ${indented(message)}\n`);
  }

  error(message: string): void {
    this.#send(process.stderr, `${paintFor(process.stderr, 'red', 'error:')} ${indented(message)}\n`);
  }

  relay(text: string): void {
    this.#send(process.stderr, printable(stripVTControlCharacters(text)));
  }

  /** While slow work goes on, a terminal shows a spinner and the current `label`. */
  async during<T>(label: () => string, work: Promise<T>): Promise<T> {
    if (!canRedraw(process.stderr)) return work;
    const start = performance.now();
    const timer = setInterval(() => {
      const elapsed = performance.now() - start;
      if (elapsed < SLOW_AFTER_MS || this.#isSilent || this.#isAsking) return;
      const frame = SPINNER_FRAMES.charAt(Math.floor(elapsed / SPINNER_FRAME_MS) % SPINNER_FRAMES.length);
      const text = `${oneLine(label().slice(0, 500))} ${paintFor(process.stderr, 'dim', `${Math.floor(elapsed / 1000)}s`)}`;
      // With wrapping off, a long label stays on the one line that is erased.
      process.stderr.write(`${ERASE_LINE}\u001b[?7l${paintFor(process.stderr, 'cyan', frame)} ${text}\u001b[?7h`);
      this.#isProgressShown = true;
    }, SPINNER_FRAME_MS);
    try {
      return await work;
    } finally {
      clearInterval(timer);
      this.#eraseProgress();
    }
  }

  /** The spinner is hidden during a prompt, since it would overwrite what the user types. */
  setAsking(isAsking: boolean): void {
    this.#eraseProgress();
    this.#isAsking = isAsking;
  }

  /** Stops all output, so that the errors which an interruption causes are not printed. */
  silence(): void {
    this.#eraseProgress();
    this.#isSilent = true;
  }

  /** Resolves when all that was printed has left the process, however slow its reader. */
  async flush(): Promise<void> {
    await Promise.all([process.stdout, process.stderr].map((stream) => new Promise((done) => stream.write('', done))));
  }

  #send(stream: NodeJS.WriteStream, data: string | Uint8Array): void {
    this.#eraseProgress();
    if (!this.#isSilent) stream.write(data);
  }

  #eraseProgress(): void {
    if (this.#isProgressShown) process.stderr.write(ERASE_LINE);
    this.#isProgressShown = false;
  }
}

export const terminal = new Terminal();

/** Later lines are indented, so that a server's text cannot pose as a message of ours. */
function indented(message: string): string {
  return printable(message).trimEnd().replaceAll('\n', '\n  ');
}
