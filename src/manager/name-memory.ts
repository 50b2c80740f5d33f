import { inject, injectable } from 'inversify';
import type { Logger } from 'winston';
import { messageOf } from '../contracts/errors.js';
import type { NamingPolicy } from '../contracts/naming.js';
import type { StorePlugin } from '../contracts/store.js';
import { INTERNAL_TOKENS } from '../contracts/tokens.js';
import type { StoredClaims } from '../registry/name-claims.js';
import { hashOf, isRecord } from '../support/json/json.js';
import { rules } from '../support/options/check.js';
import { type RecordFormat, Records } from '../support/storage/records.js';
import { quoted } from '../support/text/text.js';
import { settledWithin } from '../support/async/waiting.js';

/** A store that does not answer must not keep a manager from starting or closing. */
const MAX_STORE_WAIT_MS = 3000;

export type StoredNames = Readonly<Record<'tools' | 'prompts', StoredClaims>>;

const isClaims = (value: unknown): boolean =>
  isRecord(value) && rules.textList.accepts(value.held) && rules.textList.accepts(value.contested);

const FORMAT: RecordFormat<StoredNames> = {
  kind: 'names',
  version: 1,
  isValid: (value): value is StoredNames => isRecord(value) && isClaims(value.tools) && isClaims(value.prompts),
};

/** Keeps each server's claims to exposed names in the store, so that a name means the same after a restart. */
@injectable()
export class NameMemory {
  readonly #records: Records<StoredNames>;
  /** The latest unfinished write or delete of each server's record. The next one waits for it. */
  readonly #writes = new Map<string, Promise<void>>();
  readonly #unsaved = new Map<string, StoredNames>();
  /** The servers whose records could not be read. Those are not overwritten, since this run's names ignore them. */
  readonly #unread = new Set<string>();

  constructor(
    @inject(INTERNAL_TOKENS.Naming) private readonly policy: NamingPolicy,
    @inject(INTERNAL_TOKENS.Store) store: StorePlugin,
    @inject(INTERNAL_TOKENS.Logger) private readonly logger: Logger,
  ) {
    this.#records = new Records({ store, logger }, FORMAT);
  }

  get isEnabled(): boolean {
    return this.policy.scope !== undefined;
  }

  /** `infer` supplies the names if there is no record. */
  async read(server: string, infer: () => Promise<StoredNames | undefined>): Promise<StoredNames | undefined> {
    let names: StoredNames | undefined;
    let failure: string | undefined = 'The store did not answer.';
    let inferred: StoredNames | undefined;
    const read = async (): Promise<void> => {
      await this.#writes.get(server);
      names = await this.#records.read(this.#idOf(server));
      failure = undefined;
      if (!names) inferred = await infer();
    };
    const reading = read().catch((error: unknown) => (failure = messageOf(error)));
    await settledWithin(reading, MAX_STORE_WAIT_MS);
    if (failure === undefined) {
      this.#unread.delete(server);
    } else {
      this.#unread.add(server);
      this.#warn('read', server, failure);
    }
    if (inferred) this.save(server, inferred);
    return names ?? inferred;
  }

  /** Of several saves that wait for the store, only the last is written. */
  save(server: string, names: StoredNames): void {
    const isQueued = this.#unsaved.has(server);
    this.#unsaved.set(server, names);
    if (!isQueued) this.#change('save', server, (id) => this.#write(server, id));
  }

  forget(server: string): Promise<void> {
    this.#change('delete', server, (id) => this.#records.delete(id));
    return this.flush();
  }

  async flush(): Promise<void> {
    if (this.#writes.size > 0) await settledWithin(Promise.all(this.#writes.values()), MAX_STORE_WAIT_MS);
  }

  async #write(server: string, id: string): Promise<void> {
    const names = this.#unsaved.get(server);
    this.#unsaved.delete(server);
    if (names && !this.#unread.has(server)) await this.#records.write(id, names);
  }

  #change(verb: string, server: string, work: (id: string) => Promise<unknown>): void {
    if (!this.isEnabled) return;
    const write: Promise<void> = Promise.resolve(this.#writes.get(server))
      .then(() => work(this.#idOf(server)))
      .catch((error: unknown) => this.#warn(verb, server, messageOf(error)))
      .then(() => {
        if (this.#writes.get(server) === write) this.#writes.delete(server);
      });
    this.#writes.set(server, write);
  }

  /** The id leaves out the server's config, so that its tools keep their names when that changes. */
  #idOf(server: string): string {
    return hashOf([this.policy.scope, this.policy.dependsOnOrder, server]);
  }

  #warn(verb: string, server: string, cause: string): void {
    this.logger.warn(`Could not ${verb} the stored tool names of ${quoted(server)}: ${cause}`, { server });
  }
}
