// A PDF library would parse a server's whole file on the event loop, with no bound on what it inflates. The page count
// needs only one number, so it is scanned for.
import { constants, inflateSync } from 'node:zlib';

/** How many times its own size a file's objects may inflate to. That is kept between the two bounds. */
const MAX_INFLATION = 20;
const MIN_INFLATED_BYTES = 1024 * 1024;
const MAX_INFLATED_BYTES = 16 * 1024 * 1024;
/** Readers look for the header and the end marker this near to the ends of a file. */
const MARGIN_BYTES = 1024;

/** The number of pages, or `undefined` if the file is no PDF, is cut short, is encrypted or has no pages that can be read. */
export function pageCountOf(file: Buffer): number | undefined {
  if (!file.subarray(0, MARGIN_BYTES).includes('%PDF-')) return undefined;
  const text = file.toString('latin1');
  const unpadded = file.findLastIndex((byte) => byte !== 0);
  if (!text.includes('%%EOF', unpadded - MARGIN_BYTES) || /\/Encrypt\s*(\d+\s+\d+\s+R|<<)/.test(text)) return undefined;
  const packed = objectStreamsIn(file, text);
  if (!packed) return undefined;
  // Either may be too high: an edited file keeps old copies of its pages, and bookmarks have a `/Count` too.
  let pageObjects = 0;
  let highestCount = 0;
  for (const source of [text, ...packed]) {
    for (const [, count] of source.matchAll(/\/Type\s*\/Page\b|\/Count\s+(\d+)/g)) {
      if (count === undefined) pageObjects++;
      else highestCount = Math.max(highestCount, Number(count));
    }
  }
  return Math.min(pageObjects, highestCount) || undefined;
}

/** The compressed streams in which PDF 1.5 and later keep objects, or `undefined` if they are damaged or too large. */
function objectStreamsIn(file: Buffer, text: string): string[] | undefined {
  const streams: string[] = [];
  let maxOutputLength = Math.min(Math.max(MIN_INFLATED_BYTES, MAX_INFLATION * file.length), MAX_INFLATED_BYTES);
  let end = 0;
  for (let at = text.indexOf('/ObjStm'); at >= 0; at = text.indexOf('/ObjStm', end)) {
    const start = text.indexOf('\n', text.indexOf('stream', at)) + 1;
    end = text.indexOf('endstream', start);
    if (start < at || end < 0) return undefined;
    // One that is not compressed begins with a number, and is in the file's text already.
    if (/^\s*\d+\s/.test(text.slice(start, start + 20))) continue;
    try {
      const stream = inflateSync(file.subarray(start, end), { maxOutputLength, finishFlush: constants.Z_SYNC_FLUSH });
      // Each call of zlib has a cost, however little it gives.
      maxOutputLength -= Math.max(stream.length, 4096);
      streams.push(stream.toString('latin1'));
    } catch {
      return undefined;
    }
  }
  return streams;
}
