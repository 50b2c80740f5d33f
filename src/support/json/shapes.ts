/** V8 hashes a longer string by its length alone, so that a table of many such keys takes quadratic time. */
export const MAX_HASHED_LENGTH = 16_383;
/** V8 makes an object with more keys a hash table, whose keys are sorted for each walk. */
const MAX_PLAIN_KEYS = 128;
/** What a slow key costs, in plain values. */
const SLOW_KEY_VALUES = 8;
const SLOT_BITS = 12;

/** The hashes of recent shapes. Each text has its own seed, so that it neither finds another's nor can choose its own. */
const recent = new Int32Array(2 ** SLOT_BITS);

/** Follows the objects of a JSON text, to find the keys for which V8 must make a new hidden class or use a hash table. */
export class Shapes {
  readonly #seed = (Math.random() * 2 ** 32) | 0;
  /** The hash and the count of the enclosing objects' keys so far. */
  readonly #outer: number[] = [];
  #hash = this.#seed;
  #keys = 0;

  open(): void {
    this.#outer.push(this.#hash, this.#keys);
    this.#hash = this.#seed;
    this.#keys = 0;
  }

  close(): void {
    this.#keys = this.#outer.pop() ?? 0;
    this.#hash = this.#outer.pop() ?? this.#seed;
  }

  /** What the next key of the open object costs beyond a plain value. */
  costOfKey(text: string, start: number, end: number): number {
    if (end - start > MAX_HASHED_LENGTH) return end - start;
    if (++this.#keys > MAX_PLAIN_KEYS) return SLOW_KEY_VALUES;
    let hash = this.#hash;
    // The closing quote is included, so that the hash tells where each key ends.
    for (let at = start; at <= end; at++) hash = Math.imul(hash ^ (hash >>> 15) ^ text.charCodeAt(at), 0x9e3779b1);
    const slot = hash >>> (32 - SLOT_BITS);
    const isKnown = recent[slot] === hash;
    this.#hash = recent[slot] = hash;
    return isKnown ? 0 : SLOW_KEY_VALUES;
  }
}
