// A PDF library would parse a server's whole file on the event loop, with no bound on what it inflates. The page count
// needs only one number, so it is scanned for.
import { constants, inflateSync } from 'node:zlib';

/** How many times its own size a file's objects may inflate to. Small files get at least `MIN_INFLATED_BYTES`. */
const MAX_INFLATION = 20;
const MIN_INFLATED_BYTES = 1024 * 1024;

/** The number of pages, or `undefined` if the file is cut short, is encrypted or has no page tree that can be read. */
export function pageCountOf(file: Buffer): number | undefined {
  const text = file.toString('latin1');
  if (!text.includes('%%EOF', text.length - 1024) || /\/Encrypt\s*(\d+\s+\d+\s+R|<<)/.test(text)) return undefined;
  const packed = objectStreamsIn(file, text);
  if (!packed) return undefined;
  const objects = [...text.split('endobj'), ...packed.flatMap((stream) => stream.split(/>>[^<>/]*<</))];
  // The root of the page tree has the highest count. Bookmarks have a `/Count` too.
  let pages = 0;
  for (const node of objects.filter((object) => /\/Type\s*\/Pages\b/.test(object))) {
    for (const [, count] of node.matchAll(/\/Count\s+(\d+)/g)) pages = Math.max(pages, Number(count));
  }
  return pages || undefined;
}

/** The compressed streams in which PDF 1.5 and later keep objects, or `undefined` if they are damaged or too large. */
function objectStreamsIn(file: Buffer, text: string): string[] | undefined {
  const streams: string[] = [];
  let maxOutputLength = Math.max(MIN_INFLATED_BYTES, MAX_INFLATION * file.length);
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
