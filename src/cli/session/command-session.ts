import { PatchbayError } from '../../contracts/errors.js';
import type { ElicitationHandler, RegisteredTool, RequestOptions, ServerStatus } from '../../index.js';
import { mapStrings } from '../../support/json/json.js';
import { SecretSet } from '../../support/secrets/secrets.js';
import { suggestionFor } from '../../support/text/suggest.js';
import { oneLine } from '../../support/text/text.js';
import type { Sources } from '../sources/sources.js';
import { invocation } from '../terminal/invocation.js';
import { terminal } from '../terminal/terminal.js';
import type { OperationName, OperationParams, OperationResult } from './operations.js';

/**
 * `cached` reads the cache and starts no server. `refreshed` makes every server list again. `followed` starts every
 * server, for a long-running command.
 */
export type LoadMode = 'cached' | 'refreshed' | 'followed';

export interface LogEntry {
  readonly level: string;
  readonly message: string;
  readonly server?: string;
  readonly topic?: unknown;
}

/** How long a slow server holds back the tools of later servers, in a command that keeps running. */
export const FOLLOW_WAIT_MS = 3000;

/** Never redacted: users type these to select an item, and they often contain an `env` value such as `postgres`. */
const NAME_FIELDS = new Set(['name', 'originalName', 'server']);

/** A command's view of its servers. A `LocalSession` runs them in this process, and a `DaemonSession` under `patchbay up`. */
export abstract class CommandSession {
  statuses: readonly ServerStatus[] = [];
  readonly #secrets = new Map<string, SecretSet>();
  #isOneShot = false;

  constructor(readonly sources: Sources) {}

  /** Runs an operation, which Ctrl-C cancels. */
  run<Name extends OperationName>(
    name: Name,
    params?: OperationParams<Name>,
    options?: RequestOptions,
  ): OperationResult<Name> {
    return this.send(name, params, { ...options, signal: invocation.signal }) as OperationResult<Name>;
  }

  protected abstract send(name: OperationName, params: unknown, options: RequestOptions): Promise<unknown>;

  protected abstract registerServers(mode: LoadMode): Promise<void>;

  /** Registers the servers as the sources now have them. */
  apply(mode: LoadMode): Promise<void> {
    this.#isOneShot = mode !== 'followed';
    this.rememberSecrets();
    return this.registerServers(mode);
  }

  async resolveTool(name: string): Promise<RegisteredTool> {
    try {
      return await this.starting(this.run('resolveTool', { name }));
    } catch (error) {
      if (!(error instanceof PatchbayError) || error.code !== 'TOOL_NOT_FOUND') throw error;
      const names = (await this.listing(this.run('listTools'))).map((listed) => listed.name);
      const isCached = this.statuses.some(({ state }) => state === 'idle');
      const hint = isCached && !suggestionFor(name, names) ? ' If it is new, add --refresh.' : '';
      throw new PatchbayError('TOOL_NOT_FOUND', error.message + hint);
    }
  }

  /** Awaits work that lists every server. A server that failed is a warning, unless all of them did. */
  async listing<T>(work: Promise<T>): Promise<T> {
    const result = await this.starting(work);
    const errors = this.statuses.flatMap(({ state, error }) => (state === 'failed' && error) || []);
    if (errors.length === 1 && this.statuses.length === 1) throw errors[0];
    for (const { message } of errors) terminal.warn(message);
    if (errors.length < this.statuses.length) return result;
    throw new PatchbayError('CONNECT_FAILED', `None of the ${errors.length} servers connected.`);
  }

  /** Awaits `work`, with a spinner that names the servers that are starting, or else shows `label`. */
  starting<T>(work: Promise<T>, label: () => string = () => 'Waiting'): Promise<T> {
    return terminal.during(() => {
      const names = this.statuses.filter(({ state }) => state === 'connecting').map(({ name }) => name);
      return names.length > 0 ? `Starting ${names.join(', ')}` : label();
    }, work);
  }

  /** A copy of something that a server lists, without the credentials of that server's config. */
  redacted<Item extends { readonly server: string }>(item: Item): Item {
    const secrets = this.#secrets.get(item.server);
    if (!secrets || secrets.isEmpty) return item;
    return mapStrings(item, (text, key) => (NAME_FIELDS.has(key) ? text : secrets.redactDefinition(text)));
  }

  redactedText(server: string, text: string): string {
    return this.#secrets.get(server)?.redact(text) ?? text;
  }

  protected rememberSecrets(): void {
    for (const [name, config] of Object.entries(this.sources.servers)) {
      // What a replaced server has listed may still be printed, so its secrets are kept.
      const earlier = this.#secrets.get(name)?.configured ?? [];
      const secrets = new SecretSet(config);
      for (const secret of earlier) secrets.add(secret);
      this.#secrets.set(name, secrets);
    }
  }

  /** Prints through the terminal, so that the entry does not run into a spinner. */
  protected log(entry: LogEntry): void {
    const { level, server, message } = entry;
    const text = server === undefined ? message : `[${oneLine(server)}] ${message}`;
    if (level !== 'warn' && level !== 'error') terminal.note(text);
    else if (this.#shouldWarn(entry)) terminal.warn(text);
  }

  /** A one-shot command reports failed starts itself, and does not warn of renamed tools on every run. */
  #shouldWarn({ message, topic }: LogEntry): boolean {
    if (!this.#isOneShot) return true;
    return topic !== 'remapping' && !this.statuses.some(({ error }) => error?.message === message);
  }
}

/** Every command on a terminal declares elicitation, since some servers then list more tools. */
export function elicitationOn(): ElicitationHandler | undefined {
  if (!terminal.canAsk) return undefined;
  return async (request, context) => (await import('./elicitation.js')).askOnTerminal(request, context);
}
