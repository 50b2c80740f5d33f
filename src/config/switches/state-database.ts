import { closeSync, existsSync, openSync, readSync } from 'node:fs';

// Reads one value from an editor's `state.vscdb`, by https://www.sqlite.org/fileformat.html. Node 20 has no SQLite,
// and a native one would be by far the largest dependency.

const FILE_HEADER_BYTES = 100;
const LOG_HEADER_BYTES = 32;
const FRAME_HEADER_BYTES = 24;
const INTERIOR_PAGE = 5;
const LEAF_PAGE = 13;
const MAX_ROW_BYTES = 16 * 1024 * 1024;

/** The value of `key` in the table `ItemTable`. Throws if the file is not a complete database. */
export function readItem(path: string, key: string): string | undefined {
  const file = openSync(path, 'r');
  let log: number | undefined;
  try {
    if (existsSync(`${path}-wal`)) log = openSync(`${path}-wal`, 'r');
    const database = new SqliteReader(file, log);
    // Page 1 is the schema table, whose columns are type, name, table name and root page.
    const firstPage = database.find(1, ['table', 'ItemTable'])?.[3];
    return firstPage && database.find(firstPage.readUIntBE(0, firstPage.length), [key])?.[1]?.toString();
  } finally {
    closeSync(file);
    if (log !== undefined) closeSync(log);
  }
}

function bytesAt(file: number, position: number, length: number): Buffer {
  const bytes = Buffer.alloc(length);
  return bytes.subarray(0, readSync(file, bytes, 0, length, position));
}

function varintAt(bytes: Buffer, start: number): [value: number, end: number] {
  let value = 0;
  for (let at = start; at < start + 8; at++) {
    const byte = bytes.readUInt8(at);
    value = value * 128 + (byte & 127);
    if (byte < 128) return [value, at + 1];
  }
  return [value * 256 + bytes.readUInt8(start + 8), start + 9];
}

/** The bytes of each column. If the row is truncated, the last columns are short or empty. */
function columnsOf(row: Buffer): Buffer[] {
  const [headerBytes, firstType] = varintAt(row, 0);
  const columns: Buffer[] = [];
  for (let at = firstType, start = headerBytes; at < headerBytes; ) {
    const [type, next] = varintAt(row, at);
    const length = type >= 12 ? Math.floor((type - 12) / 2) : ([0, 1, 2, 3, 4, 6, 8, 8][type] ?? 0);
    columns.push(row.subarray(start, start + length));
    [at, start] = [next, start + length];
  }
  return columns;
}

class SqliteReader {
  readonly #pageBytes: number;
  readonly #usableBytes: number;
  /** For each page that the write-ahead log has a newer copy of, the offset of that copy. */
  readonly #newer = new Map<number, number>();
  readonly #visited = new Set<number>();

  constructor(
    private readonly file: number,
    private readonly log: number | undefined,
  ) {
    const header = bytesAt(file, 0, FILE_HEADER_BYTES);
    if (!header.toString('latin1').startsWith('SQLite format 3\0')) throw new RangeError('No database.');
    this.#pageBytes = header.readUInt16BE(16) === 1 ? 65536 : header.readUInt16BE(16);
    this.#usableBytes = this.#pageBytes - header.readUInt8(20);
    if (log !== undefined) this.#indexLog(log);
  }

  /** The first row, in the table that starts at this page, whose first columns are these texts. */
  find(number: number, texts: readonly string[]): Buffer[] | undefined {
    const page = this.#page(number);
    const header = number === 1 ? FILE_HEADER_BYTES : 0;
    const kind = page.readUInt8(header);
    if (kind !== INTERIOR_PAGE && kind !== LEAF_PAGE) throw new RangeError('No table.');
    const pointers = header + (kind === LEAF_PAGE ? 8 : 12);
    for (let index = 0; index < page.readUInt16BE(header + 3); index++) {
      const cell = page.readUInt16BE(pointers + index * 2);
      const row = kind === LEAF_PAGE ? this.#rowIfWanted(page, cell, texts) : this.find(page.readUInt32BE(cell), texts);
      if (row) return row;
    }
    return kind === LEAF_PAGE ? undefined : this.find(page.readUInt32BE(header + 8), texts);
  }

  /** A long row continues in a chain of overflow pages, which is read only for the matching row. */
  #rowIfWanted(page: Buffer, cell: number, texts: readonly string[]): Buffer[] | undefined {
    const [size, rowId] = varintAt(page, cell);
    const [, start] = varintAt(page, rowId);
    const usable = this.#usableBytes;
    const [minLocal, maxLocal] = [Math.floor(((usable - 12) * 32) / 255) - 23, usable - 35];
    const filling = minLocal + ((size - minLocal) % (usable - 4));
    const end = start + (size <= maxLocal ? size : filling <= maxLocal ? filling : minLocal);
    const parts = [page.subarray(start, end)];
    const columns = columnsOf(page.subarray(start, end));
    if (texts.some((text, index) => columns[index]?.toString() !== text)) return undefined;
    if (size > MAX_ROW_BYTES) throw new RangeError('Too long a row.');
    for (let next = size <= maxLocal ? 0 : page.readUInt32BE(end); next !== 0; ) {
      const overflow = this.#page(next);
      parts.push(overflow.subarray(4, usable));
      next = overflow.readUInt32BE(0);
    }
    return columnsOf(Buffer.concat(parts));
  }

  #page(number: number): Buffer {
    if (this.#visited.has(number)) throw new RangeError('A loop of pages.');
    this.#visited.add(number);
    const logged = this.#newer.get(number);
    const file = logged === undefined ? this.file : (this.log as number);
    const page = bytesAt(file, logged ?? (number - 1) * this.#pageBytes, this.#pageBytes);
    if (page.length < this.#pageBytes) throw new RangeError('A page is missing.');
    return page;
  }

  /** A frame is valid if it has the log's current salt and a commit follows it. */
  #indexLog(log: number): void {
    const salt = bytesAt(log, 16, 8);
    let uncommitted: [page: number, position: number][] = [];
    for (let at = LOG_HEADER_BYTES; ; at += FRAME_HEADER_BYTES + this.#pageBytes) {
      const frame = bytesAt(log, at, FRAME_HEADER_BYTES);
      if (frame.length < FRAME_HEADER_BYTES || !frame.subarray(8, 16).equals(salt)) return;
      uncommitted.push([frame.readUInt32BE(0), at + FRAME_HEADER_BYTES]);
      if (frame.readUInt32BE(4) === 0) continue;
      for (const [page, position] of uncommitted) this.#newer.set(page, position);
      uncommitted = [];
    }
  }
}
