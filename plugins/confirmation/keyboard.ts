import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import type { ReadStream } from 'node:tty';
import { onAbort } from '../../src/plugin/index.js';
import { ignore } from '../shared/errors.js';

const CTRL_C = '\x03';

/** Exclusive use of a terminal's input for one prompt. The application's listeners get no data until `release`. */
export class Keyboard {
  readonly #wasRaw: boolean;
  readonly #wasFlowing: boolean;
  readonly #readers: { event: string; listener: () => void }[];
  #typed = '';
  #wake = ignore;

  private constructor(private readonly input: ReadStream) {
    this.#wasRaw = input.isRaw;
    this.#wasFlowing = input.readableFlowing === true;
    this.#readers = ['data', 'readable'].flatMap((event) =>
      input.rawListeners(event).map((listener) => ({ event, listener: listener as () => void })),
    );
  }

  static async borrow(input: ReadStream): Promise<Keyboard> {
    const keyboard = new Keyboard(input);
    input.pause();
    for (const { event, listener } of keyboard.#readers) input.off(event, listener);
    // The stream notices only on the next tick that its `readable` listeners are gone, and does not flow until then.
    await nextTurn();
    input.on('data', keyboard.#onData).on('end', keyboard.#onEnd).on('error', keyboard.#onEnd).resume();
    return keyboard;
  }

  /** Discards typed input until no key has been pressed for `quietMs`. */
  async discardTypeAhead(quietMs: number, signal: AbortSignal): Promise<void> {
    // Only in raw mode does the terminal hand over a line that has not been finished.
    this.#setRaw(true);
    do {
      this.#typed = '';
      await sleep(quietMs);
      // After the event loop was blocked, timers run before pending input is read.
      await nextTurn();
    } while (this.#typed !== '' && !signal.aborted);
    this.#setRaw(false);
  }

  /** Resolves to `undefined` if the input ends or `signal` aborts. */
  async readLine(signal: AbortSignal): Promise<string | undefined> {
    const stopWatching = onAbort(signal, this.#onEnd);
    while (!signal.aborted && this.input.readable && !/[\r\n]/.test(this.#typed)) {
      await new Promise<void>((resolve) => {
        this.#wake = resolve;
      });
    }
    stopWatching();
    return signal.aborted ? undefined : /^(.*)[\r\n]/.exec(this.#typed)?.[1];
  }

  /** Restores the input's state, so that a paused stdin does not keep the process alive. */
  release(): void {
    this.#setRaw(this.#wasRaw);
    this.input.off('data', this.#onData).off('end', this.#onEnd).off('error', this.#onEnd);
    if (!this.#wasFlowing) this.input.pause();
    for (const { event, listener } of this.#readers) this.input.on(event, listener);
  }

  #setRaw(isRaw: boolean): void {
    if (this.input.readable) this.input.setRawMode(isRaw);
  }

  readonly #onData = (chunk: Buffer | string): void => {
    const text = String(chunk);
    // In raw mode the terminal does not send the signal itself. On Windows, `kill` would end the process and run no handler.
    if (text.includes(CTRL_C) && !process.emit('SIGINT', 'SIGINT')) process.kill(process.pid, 'SIGINT');
    this.#typed += text;
    this.#wake();
  };

  readonly #onEnd = (): void => this.#wake();
}
