import { mkdir, writeFile } from 'node:fs/promises';
import { extname, join } from 'node:path';
import { unescape } from 'node:querystring';
import { messageOf } from '../../contracts/errors.js';
import { isRecord } from '../../support/json/json.js';
import { UsageError } from './invocation.js';

const MAX_STEM_LENGTH = 60;
const WINDOWS_DEVICE = /^(con|prn|aux|nul|com\d|lpt\d)(\.|$)/i;
const PLAIN_SUBTYPE = /^(?:image|audio|video|font)\/(?:x-)?([a-z\d]{2,5})$|^application\/(pdf|zip|json|xml|wasm)$/;
/** The types whose extension is not their subtype. */
const EXTENSIONS = new Map([
  ['image/jpeg', 'jpg'],
  ['image/svg+xml', 'svg'],
  ['audio/mpeg', 'mp3'],
  ['audio/mp4', 'm4a'],
  ['application/gzip', 'gz'],
  ['text/plain', 'txt'],
  ['text/csv', 'csv'],
  ['text/html', 'html'],
]);

/** Call this before the request, so that a result is not lost to a folder that cannot be made. */
export async function makeSaveFolder(folder: string | undefined): Promise<void> {
  if (folder === undefined) return;
  await mkdir(folder, { recursive: true }).catch((error: unknown) => {
    throw new UsageError(`--save needs a folder: ${messageOf(error)}`);
  });
}

/** Writes the bytes of a content block or a resource, and gives it back with a `savedTo` path in their place. */
export async function saveBinary<Block>(block: Block, folder: string | undefined, stem: string): Promise<Block> {
  if (folder === undefined || !isRecord(block)) return block;
  if (isRecord(block.resource)) return { ...block, resource: await saveBinary(block.resource, folder, stem) };
  const field = block.type === 'image' || block.type === 'audio' ? 'data' : 'blob';
  const { [field]: base64, ...rest } = block;
  if (typeof base64 !== 'string') return block;
  const name = typeof block.uri === 'string' ? lastSegmentOf(block.uri) : '';
  const ownExtension = /^\.[a-z\d]{1,8}$/i.exec(extname(name))?.[0];
  const safeStem =
    safeFileName(ownExtension ? name.slice(0, -ownExtension.length) : name) || safeFileName(stem) || 'result';
  const bytes = Buffer.from(base64.replace(/^data:[^,]*;base64,/, ''), 'base64');
  const savedTo = await writeNewFile(folder, safeStem, ownExtension ?? extensionOf(block.mimeType), bytes);
  return { ...rest, savedTo } as Block;
}

function lastSegmentOf(uri: string): string {
  return (
    unescape(uri.replace(/[?#].*/s, ''))
      .split(/[\\/]/)
      .at(-1) ?? ''
  );
}

/** The result cannot be read as a path, a hidden file, an option or a Windows device, and needs no quoting. */
function safeFileName(name: string): string {
  const kept = name.replace(/[^\p{L}\p{N}_.-]+/gu, '-').replace(/^[.-]+/, '');
  const stem = Array.from(kept.slice(0, 2 * MAX_STEM_LENGTH))
    .slice(0, MAX_STEM_LENGTH)
    .join('');
  return WINDOWS_DEVICE.test(stem) ? `_${stem}` : stem;
}

function extensionOf(mimeType: unknown): string {
  const type = typeof mimeType === 'string' ? (mimeType.split(';')[0] ?? '').trim().toLowerCase() : '';
  const [, media, application = media] = PLAIN_SUBTYPE.exec(type) ?? [];
  return `.${EXTENSIONS.get(type) ?? application ?? 'bin'}`;
}

/** The last numeric suffix for each name, so that saving many files of one name does not retry from 1. */
const counts = new Map<string, number>();

/** Never overwrites: the `wx` flag fails if anything has the name, including a symlink. */
async function writeNewFile(folder: string, stem: string, extension: string, bytes: Buffer): Promise<string> {
  for (let count = (counts.get(stem + extension) ?? 0) + 1; ; count++) {
    counts.set(stem + extension, count);
    const path = join(folder, `${stem}${count > 1 ? `-${count}` : ''}${extension}`);
    try {
      await writeFile(path, bytes, { flag: 'wx' });
      return path;
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'EEXIST') throw error;
    }
  }
}
