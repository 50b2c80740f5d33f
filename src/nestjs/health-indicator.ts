import { Inject, Injectable } from '@nestjs/common';
import type { ErrorCode } from '../contracts/errors.js';
import type { ServerState, ServerStatus } from '../contracts/events.js';
import { ClientManager, TenantPool } from '../index.js';
import { checkOptions, rules } from '../support/options/check.js';
import { ignore } from '../support/async/waiting.js';

/** It holds error codes and not messages, because a health endpoint is often public. */
export type McpHealthStatus = {
  status: 'up' | 'down';
  servers: Record<string, { state: ServerState | 'missing'; code?: ErrorCode }>;
};

/** A health indicator in the form that Terminus takes. It does not need Terminus to be installed. */
@Injectable()
export class McpHealthIndicator {
  readonly #manager: ClientManager;
  readonly #pool: TenantPool;
  #own: readonly ServerStatus[] = [];
  #shared: readonly ServerStatus[] = [];

  constructor(@Inject(ClientManager) manager: ClientManager, @Inject(TenantPool) pool: TenantPool) {
    this.#manager = manager;
    this.#pool = pool;
    // A test's mock may have no streams.
    manager.servers$?.subscribe((statuses) => (this.#own = settled(statuses, this.#own)));
    pool.sharedServers$?.subscribe((statuses) => (this.#shared = settled(statuses, this.#shared)));
  }

  /**
   * Down if a `required` server (by default, any) has failed or is not registered. It returns at once, and reconnects
   * failed servers in the background, since a replica that is out of rotation gets no calls that would do so.
   */
  check<const Key extends string = 'mcp'>(
    key: Key = 'mcp' as Key,
    options: { readonly required?: readonly string[] } = {},
  ): Record<Key, McpHealthStatus> {
    checkOptions('The health check', options, { required: rules.textList });
    const statuses = [...this.#own, ...this.#shared];
    const { required = statuses.map(({ name }) => name) } = options;
    const servers = new Map<string, McpHealthStatus['servers'][string]>();
    for (const name of required) servers.set(name, { state: 'missing' });
    for (const { name, state, error } of statuses) {
      // The module and the pool may each have a server of this name. It is up only if both are.
      if (servers.get(name)?.state !== 'failed') servers.set(name, error ? { state, code: error.code } : { state });
    }
    for (const { name } of this.#own.filter(hasFailed)) this.#retry(name).catch(ignore);
    if (this.#shared.some(hasFailed)) this.#pool.start().catch(ignore);
    const isDown = required.some((name) => ['failed', 'missing'].includes(servers.get(name)!.state));
    const status: McpHealthStatus = { status: isDown ? 'down' : 'up', servers: Object.fromEntries(servers) };
    return { [key]: status } as Record<Key, McpHealthStatus>;
  }

  async #retry(name: string): Promise<void> {
    await this.#manager.getClient(name).connect();
  }
}

const hasFailed = ({ state }: ServerStatus): boolean => state === 'failed';

/** A failed server is reported as failed while it reconnects. Otherwise the check would pass during each attempt. */
function settled(statuses: readonly ServerStatus[], before: readonly ServerStatus[]): ServerStatus[] {
  const failed = new Map(before.filter(hasFailed).map((status) => [status.name, status]));
  return statuses.map((status) => (status.state === 'connecting' && failed.get(status.name)) || status);
}
