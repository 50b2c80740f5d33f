import type { SecretSet } from '../../../src/plugin/index.js';

/** A shorter prefix of a secret reveals nothing, and is probably ordinary text. */
const MIN_REDACTED_PREFIX = 6;

/** Removes secrets from text that comes in pieces, by holding back an ending that may be the start of one. */
export class RedactedStream {
  #held = '';

  constructor(private readonly secrets: SecretSet) {}

  /** The text that is now safe to show. */
  push(piece: string): string {
    const text = this.#held + piece;
    const whole = this.secrets.redact(text);
    for (const cut of this.#possibleStarts(text)) {
      const [head, rest] = [this.secrets.redact(text.slice(0, cut)), text.slice(cut)];
      // Otherwise the cut would run through a whole secret.
      if (head + this.secrets.redact(rest) !== whole) continue;
      this.#held = rest;
      return head;
    }
    this.#held = '';
    return whole;
  }

  end(): string {
    const held = this.#held;
    this.#held = '';
    return held.length < MIN_REDACTED_PREFIX ? held : '[redacted]';
  }

  *#possibleStarts(text: string): Generator<number> {
    const { configured } = this.secrets;
    for (let at = Math.max(0, text.length - (configured[0]?.length ?? 0)); at < text.length; at++) {
      const rest = text.slice(at);
      if (configured.some((secret) => secret.length > rest.length && secret.startsWith(rest))) yield at;
    }
  }
}
