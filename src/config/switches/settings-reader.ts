import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf, PatchbayError } from '../../contracts/errors.js';
import { jsonOrNothing } from '../../support/json/json.js';
import { formatOf, parseDocument } from '../document.js';
import { hasContent, readTextFile } from '../text-file.js';
import type { SettingsFile, SwitchContext } from './switch.js';

/** Claude Code's file also holds its history, and grows far past any config. */
const SETTINGS_LIMIT = { maxBytes: 256 * 1024 * 1024, limitName: "the most for a host's settings" };
/** A host may be in the middle of writing its file. */
const RETRY_MS = 100;

/**
 * Reads a host's settings files. `own` is the config file itself, which is not read again. An unreadable file throws,
 * unless `canSkip`, which gets whatever text was read, returns true.
 */
export function settingsReader(
  own: SettingsFile,
  canSkip: (reason: string, text: string) => boolean,
  beforeRead?: (path: string) => Promise<void>,
): Pick<SwitchContext, 'read' | 'readState'> {
  const giveUp = (reason: string, text: string, cause: unknown): undefined => {
    if (canSkip(reason, text)) return undefined;
    const message = `${reason} That file may switch servers off, so none is used without it.`;
    throw new PatchbayError('INVALID_CONFIG', message, { cause });
  };
  const withRetry = (read: () => Promise<unknown>): Promise<unknown> => read().catch(() => sleep(RETRY_MS).then(read));

  const readOne = async (file: string): Promise<SettingsFile[]> => {
    if (file === own.file) return [own];
    await beforeRead?.(file);
    if (!(await hasContent(file))) return [];
    let text = '';
    const root = await withRetry(async () => {
      text = await readTextFile(file, SETTINGS_LIMIT);
      if (/^\s*$/.test(text.replace(/^[ \t]*\/\/.*$/gm, ''))) return undefined;
      // `JSON.parse` is much faster than `parseDocument`, and also accepts a list at the root.
      const plainJson = formatOf(file) === 'json' ? jsonOrNothing(text) : undefined;
      return plainJson ?? (await parseDocument(file, text)).root;
    }).catch((error: unknown) => giveUp(messageOf(error), text, error));
    return root === undefined ? [] : [{ file, root }];
  };

  return {
    read: async (paths) => (await Promise.all([...new Set(paths)].map(readOne))).flat(),
    async readState(file, key) {
      for (const part of [file, `${file}-wal`]) await beforeRead?.(part);
      if (!(await hasContent(file))) return undefined;
      const { readItem } = await import('./state-database.js');
      return withRetry(async () => JSON.parse(readItem(file, key) ?? 'null')).catch((error: unknown) =>
        giveUp(`${file} cannot be read as a database.`, '', error),
      );
    },
  };
}
