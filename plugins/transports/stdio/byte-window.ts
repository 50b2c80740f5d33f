const NOTHING = Buffer.alloc(0);
/** The buffer's growth factor. Unwritten memory costs nothing, and this keeps copying to a third of the bytes. */
const GROWTH = 4;

/** The unread part of a stream, in one buffer. A chunk that is consumed at once is never copied. */
export class ByteWindow {
  bytes: Buffer = NOTHING;
  /** The offset in the stream of `bytes[0]`. */
  base = 0;
  /** `bytes`, and the free room after them. */
  #room: Buffer = NOTHING;

  get end(): number {
    return this.base + this.bytes.length;
  }

  at(offset: number): number | undefined {
    return this.bytes[offset - this.base];
  }

  /** The stream offset of the next occurrence of `byte`, or -1. */
  find(byte: number, from: number): number {
    const index = this.bytes.indexOf(byte, from - this.base);
    return index < 0 ? -1 : this.base + index;
  }

  text(start: number, end: number): string {
    return this.bytes.toString('utf8', Math.max(0, start - this.base), end - this.base);
  }

  append(chunk: Buffer): void {
    const held = this.bytes.length;
    if (held === 0) {
      this.bytes = this.#room = chunk;
      return;
    }
    const needed = held + chunk.length;
    if (needed > this.#room.length) {
      this.#room = Buffer.allocUnsafe(needed * GROWTH);
      this.bytes.copy(this.#room);
    }
    chunk.copy(this.#room, held);
    this.bytes = this.#room.subarray(0, needed);
  }

  dropBefore(offset: number): void {
    const count = offset - this.base;
    if (count <= 0) return;
    this.base = offset;
    const isEmptied = count === this.bytes.length;
    this.bytes = isEmptied ? NOTHING : this.bytes.subarray(count);
    this.#room = isEmptied ? NOTHING : this.#room.subarray(count);
  }
}
