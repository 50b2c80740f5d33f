import { randomUUID } from 'node:crypto';
import { isAbsolute, relative } from 'node:path';
import type { Logger } from 'winston';
import { FileStore } from '../../../plugins/stores/file.js';
import { type ConfigHost, profileOf } from '../../config/hosts.js';
import type { WrittenServer } from '../../config/written.js';
import { hashOf, isRecord } from '../../support/json/json.js';
import { isInside, realPathOf } from '../../support/process/real-paths.js';
import { type RecordFormat, Records } from '../../support/storage/records.js';
import { type CommonOptions, UsageError } from '../terminal/invocation.js';
import { terminal } from '../terminal/terminal.js';
import { stateDirOf } from './own-files.js';

/** Only a hash of the entry is stored, since the entry may hold a secret. */
interface TrustedEntry {
  /** Relative to the folder. */
  readonly file: string;
  readonly name: string;
  readonly hash: string;
  readonly host?: ConfigHost;
}

interface TrustedFolder {
  readonly folder: string;
  readonly entries: readonly TrustedEntry[];
}

type TrustStatus = 'trusted' | 'changed' | 'new';

const FOLDERS: RecordFormat<TrustedFolder> = {
  kind: 'trust',
  version: 1,
  isValid: (value): value is TrustedFolder =>
    isRecord(value) && Array.isArray(value.entries) && value.entries.every(isRecord),
};

const SALTS: RecordFormat<string> = {
  kind: 'trust-salt',
  version: 1,
  isValid: (value): value is string => typeof value === 'string',
};

/** The entries that the user has trusted in one folder. Every check reads the record, since other commands change it. */
export class TrustStore {
  readonly #folder: string;
  readonly #folders: Records<TrustedFolder>;
  /** Set if the state folder may have come with the project. A salt from the user's own folder defeats forged records. */
  readonly #salts: Records<string> | undefined;

  constructor(options: CommonOptions, folder = process.cwd()) {
    const logger = { warn: (message: string) => terminal.warn(message) } as unknown as Logger;
    const stateDir = stateDirOf(options);
    const { stateDir: given } = options;
    this.#folder = folder;
    this.#folders = new Records({ store: new FileStore(stateDir), logger }, FOLDERS);
    const mayBeProjects = given && (!isAbsolute(given) || isInside(folder, stateDir));
    this.#salts = mayBeProjects ? new Records({ store: new FileStore(stateDirOf({})), logger }, SALTS) : undefined;
  }

  /** Resolves to a function that gives the status of each server in this file. */
  async readStatuses(path: string, host?: ConfigHost): Promise<(server: WrittenServer) => TrustStatus> {
    const file = relative(this.#folder, path);
    const { entries = [] } = (await this.#folders.read(await this.#id())) ?? {};
    const trusted = new Map(entries.filter((entry) => entry.file === file).map((entry) => [entry.name, entry]));
    return (server) => {
      const entry = trusted.get(server.name);
      if (!entry) return 'new';
      // A host's dialect expands more kinds of variable. The user may select it with `--from`, but an edit must not.
      const isSameDialect = [entry.host, host].includes(server.context.host) || !expandsMore(server.context.host);
      return isSameDialect && entry.hash === hashOfEntry(server) ? 'trusted' : 'changed';
    };
  }

  /** Trusts these entries as they are written. The file's other entries are not affected. */
  async trust(path: string, servers: readonly WrittenServer[]): Promise<void> {
    if (servers.length === 0) return;
    const file = relative(this.#folder, path);
    const names = new Set(servers.map(({ name }) => name));
    await this.#ensureSalt();
    await this.#update((entries) => [
      ...entries.filter((entry) => entry.file !== file || !names.has(entry.name)),
      ...servers.map((server) => ({ file, name: server.name, hash: hashOfEntry(server), host: server.context.host })),
    ]);
  }

  /** Withdraws trust from the folder, from some of its files, or from one name in them. Gives the names that had it. */
  async revoke(paths?: readonly string[], name?: string): Promise<string[]> {
    const files = paths?.map((path) => relative(this.#folder, path));
    const isMeant = (entry: TrustedEntry): boolean =>
      (!files || files.includes(entry.file)) && (name === undefined || entry.name === name);
    const revoked = (await this.#folders.read(await this.#id()))?.entries.filter(isMeant) ?? [];
    if (revoked.length > 0) await this.#update((entries) => entries.filter((entry) => !isMeant(entry)));
    return revoked.map((entry) => entry.name);
  }

  async #update(change: (entries: readonly TrustedEntry[]) => TrustedEntry[]): Promise<void> {
    const id = await this.#id();
    await this.#folders.withLock(id, async () => {
      const entries = change((await this.#folders.read(id))?.entries ?? []);
      if (entries.length === 0) return this.#folders.delete(id);
      if (await this.#folders.write(id, { folder: realPathOf(this.#folder), entries })) return;
      throw new UsageError('A later release keeps what is trusted here. Use that release.', 'INVALID_CONFIG');
    });
  }

  /** If no salt is stored yet, a random one is used, which matches no record. */
  async #id(): Promise<string> {
    const salt = this.#salts && ((await this.#salts.read('own')) ?? randomUUID());
    return hashOf([realPathOf(this.#folder), salt]);
  }

  async #ensureSalt(): Promise<void> {
    const salts = this.#salts;
    await salts?.withLock('own', async () => (await salts.read('own')) ?? salts.write('own', randomUUID()));
  }
}

function expandsMore(host: ConfigHost | undefined): boolean {
  const { variables = [], variableFiles } = profileOf(host) ?? {};
  return variableFiles !== undefined || variables.some((form) => !['${VAR}', '${env:VAR}'].includes(form));
}

function hashOfEntry({ entry, context }: WrittenServer): string {
  return hashOf([entry, { ...context, host: undefined }]);
}
