import type { DefinitionChange } from './definition-change.js';

export const DEFAULT_LOCK_PATH = 'patchbay.lock.json';

/** The content of a lock file, as `JSON.parse` or an import gives it. */
export interface Lock {
  readonly version: number;
  readonly servers: Readonly<Record<string, object>>;
}

/** A lock file's path or `file:` URL, or its content as text or as an object. */
export type LockSource = string | URL | Lock;

export interface LockOptions {
  /** By default, `patchbay.lock.json` in the working folder. */
  readonly path?: string | URL;
  /** Lists only these servers, and leaves the file's other entries as they are. */
  readonly servers?: readonly string[];
}

/** One field in which a server differs from its entry in a lock file. `path` is empty for a whole server. */
export interface LockChange extends DefinitionChange {
  readonly server: string;
}
