import { Inject, Injectable } from '@nestjs/common';
import type { ErrorCode } from '../contracts/errors.js';
import type { ServerState, ServerStatus } from '../contracts/events.js';
import { ClientManager } from '../index.js';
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
  #servers = new Map<string, ServerStatus>();

  constructor(@Inject(ClientManager) manager: ClientManager) {
    this.#manager = manager;
    // A test's mock of the manager may have no streams.
    manager.servers$?.subscribe((statuses) => {
      this.#servers = new Map(statuses.map((status) => [status.name, this.#settled(status)]));
    });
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
    const { required = [...this.#servers.keys()] } = options;
    const servers = new Map<string, McpHealthStatus['servers'][string]>();
    for (const name of required) servers.set(name, { state: 'missing' });
    for (const { name, state, error } of this.#servers.values()) {
      servers.set(name, error ? { state, code: error.code } : { state });
      if (state === 'failed') this.#retry(name).catch(ignore);
    }
    const isDown = required.some((name) => ['failed', 'missing'].includes(servers.get(name)!.state));
    const status: McpHealthStatus = { status: isDown ? 'down' : 'up', servers: Object.fromEntries(servers) };
    return { [key]: status } as Record<Key, McpHealthStatus>;
  }

  /** A failed server is reported as failed while it reconnects. Otherwise the check would pass during each attempt. */
  #settled(status: ServerStatus): ServerStatus {
    const before = this.#servers.get(status.name);
    return status.state === 'connecting' && before?.state === 'failed' ? before : status;
  }

  async #retry(name: string): Promise<void> {
    await this.#manager.getClient(name).connect();
  }
}
