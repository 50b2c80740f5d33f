import { messageOf, PatchbayError } from '../../contracts/errors.js';
import { jsonOrNothing } from '../../support/json.js';
import { formatOf, parseDocument } from '../document.js';
import { hasContent, readTextFile } from '../text-file.js';
import type { Place, Settings } from './switch.js';

/** Claude Code's file also holds its history, and grows far past any config. */
const MAX_SETTINGS_BYTES = 256 * 1024 * 1024;

function unreadable(reason: string, cause: unknown): PatchbayError {
  return new PatchbayError(
    'INVALID_CONFIG',
    `${reason} That file may switch servers off, so none is used without it.`,
    { cause },
  );
}

/** Reads a host's other files. `own` is the config itself, which is not read a second time. */
export function settingsReader(
  own: Settings,
  beforeRead?: (path: string) => Promise<void>,
): Pick<Place, 'read' | 'readState'> {
  const readOne = async (file: string): Promise<Settings[]> => {
    if (file === own.file) return [own];
    await beforeRead?.(file);
    if (!(await hasContent(file))) return [];
    try {
      const text = await readTextFile(file, MAX_SETTINGS_BYTES, "the most for a host's settings");
      if (/^\s*$/.test(text.replace(/^[ \t]*\/\/.*$/gm, ''))) return [];
      // This is much quicker, and takes a list too.
      const plainJson = formatOf(file) === 'json' ? jsonOrNothing(text) : undefined;
      return [{ file, root: plainJson ?? (await parseDocument(file, text)).root }];
    } catch (error) {
      throw unreadable(messageOf(error), error);
    }
  };

  return {
    read: async (paths) => (await Promise.all([...new Set(paths)].map(readOne))).flat(),
    async readState(file, key) {
      for (const part of [file, `${file}-wal`]) await beforeRead?.(part);
      if (!(await hasContent(file))) return undefined;
      const { readItem } = await import('./state-database.js');
      try {
        return JSON.parse(readItem(file, key) ?? 'null');
      } catch (error) {
        throw unreadable(`${file} cannot be read as a database.`, error);
      }
    },
  };
}
