import { once } from 'node:events';
import type { Readable } from 'node:stream';
import type { McpProvider } from '../../contracts/mcp-provider.js';
import type { ClientManagerOptions, Roots } from '../../index.js';
import type { Fields } from '../../rpc/messages.js';
import { ignore, onAbort, untilAborted } from '../../support/async/waiting.js';
import { isRecord, jsonOrNothing } from '../../support/json/json.js';
import { clientOf } from '../eras/dispatch.js';
import { requestFor } from '../relay/content-versions.js';
import { gatewayHandlers } from '../relay/gateway-handlers.js';
import { forwardingHandlers, logNotification } from '../relay/relayed-call.js';
import type { ClientSession } from '../session/client-session.js';

/** A host writes its first request as soon as it has started the gateway. */
const FIRST_REQUEST_WAIT_MS = 1000;

/** The only client of a gateway on stdio. Servers are told its capabilities, and all that they send is meant for it. */
export class SoleClient {
  readonly managerOptions: ClientManagerOptions;
  /** For the manager's `setRoots`, which tells the servers. A provider has no such member. */
  onRootsChanged: (roots: Roots) => void = ignore;
  readonly #opensSession: boolean;
  #markInitialized: (session: ClientSession) => void = ignore;

  /** Peeks at the first request on `input`, without consuming it. */
  static async on(input: Readable): Promise<SoleClient> {
    await once(input, 'readable', { signal: AbortSignal.timeout(FIRST_REQUEST_WAIT_MS) }).catch(ignore);
    const head = input.read() as Buffer | null;
    if (head) input.unshift(head);
    const lines = String(head ?? '').split('\n');
    return new SoleClient(lines.map((line) => jsonOrNothing(line.trim())).find(isRecord) ?? {});
  }

  private constructor(firstMessage: Fields) {
    const { opensSession, capabilities: declared } = clientOf(firstMessage);
    this.#opensSession = opensSession;
    const initialized = new Promise<ClientSession>((resolve) => (this.#markInitialized = resolve));
    const handlers = forwardingHandlers({
      requestClient: async (request, { signal }) => {
        const session = await untilAborted(initialized, signal);
        return session.request(requestFor(session.protocolVersion, request), signal);
      },
    });
    // The gateway does not relay tasks that a server asks its client to run.
    const { tasks: _tasks, ...capabilities } = isRecord(declared) ? declared : ({} as Fields);
    this.managerOptions = {
      ...gatewayHandlers,
      ...(opensSession && handlers),
      ...(isRecord(declared) && { capabilities }),
    };
  }

  attach(session: ClientSession, provider: McpProvider): void {
    session.spareControllers = [];
    session.forwardsLogs = !this.#opensSession;
    const logs = provider.logs$.subscribe((log) => {
      const notification = this.#opensSession && session.isInitialized && logNotification(log, session.logLevel);
      if (notification) session.writer?.notify(notification);
    });
    onAbort(session.ended, () => logs.unsubscribe());
    session.onNotification = ({ method }) => {
      if (method === 'notifications/initialized') this.#markInitialized(session);
      if (method === 'notifications/roots/list_changed') this.onRootsChanged(this.managerOptions.roots ?? []);
    };
  }
}
