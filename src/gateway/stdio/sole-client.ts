import { once } from 'node:events';
import type { Readable } from 'node:stream';
import type { ClientCapabilities } from '@modelcontextprotocol/sdk/types.js';
import { CAPABILITIES_KEY, MISSING_CAPABILITY } from '../../contracts/protocol.js';
import type { ClientManager, ClientManagerOptions } from '../../index.js';
import { isRecord, jsonOrNothing } from '../../support/json/json.js';
import { ignore, onAbort, untilAborted } from '../../support/async/waiting.js';
import type { ClientSession } from '../session/client-session.js';
import { RpcError } from '../session/json-rpc.js';
import { APPS_EXTENSION, metaOf } from '../session/meta.js';
import { type Ask, handlersThat, logNotification } from '../relay/relayed-call.js';

/** A host writes its first request as soon as it has started the gateway. */
const FIRST_REQUEST_WAIT_MS = 1000;

function refuse(): never {
  const message = 'The server does not say whom it asks, and several clients are using it, or none.';
  throw new RpcError(MISSING_CAPABILITY, message);
}

/**
 * Options for the manager behind a gateway. A handshake-era server learns of its client's capabilities only once, so
 * these declare all that any client may have. Each request brings its own client's handlers, so these get only what
 * belongs to no client.
 */
export const gatewayHandlers = {
  onElicitation: refuse,
  onSampling: refuse,
  samplingTools: true,
  roots: [],
  extensions: { [APPS_EXTENSION]: { mimeTypes: ['text/html;profile=mcp-app'] } },
} as const satisfies ClientManagerOptions;

/** The one client of a gateway on stdio. Servers are told its very capabilities, and all that they send is for it. */
export class SoleClient {
  readonly managerOptions: ClientManagerOptions;
  readonly #isHandshakeEra: boolean;
  readonly #initialized: Promise<ClientSession>;
  #markInitialized: (session: ClientSession) => void = ignore;

  /** Looks at the first request on `input`, and leaves it there. */
  static async on(input: Readable): Promise<SoleClient> {
    await once(input, 'readable', { signal: AbortSignal.timeout(FIRST_REQUEST_WAIT_MS) }).catch(ignore);
    const head = input.read() as Buffer | null;
    if (head) input.unshift(head);
    const lines = String(head ?? '').split('\n');
    const { method, params } = lines.map((line) => jsonOrNothing(line.trim())).find(isRecord) ?? {};
    const fields = isRecord(params) ? params : {};
    const declared = method === 'initialize' ? fields.capabilities : metaOf(fields)[CAPABILITIES_KEY];
    return new SoleClient(isRecord(declared) ? declared : undefined, method === 'initialize');
  }

  private constructor(declared: ClientCapabilities | undefined, isHandshakeEra: boolean) {
    this.#isHandshakeEra = isHandshakeEra;
    this.#initialized = new Promise((resolve) => (this.#markInitialized = resolve));
    const ask: Ask = async (request, { signal }) =>
      (await untilAborted(this.#initialized, signal)).ask(request, signal);
    // The gateway does not relay tasks that a server has its client run.
    const { tasks: _tasks, ...capabilities } = declared ?? {};
    this.managerOptions = {
      ...gatewayHandlers,
      ...(isHandshakeEra && handlersThat(ask, false)),
      ...(declared && { capabilities }),
    };
  }

  attach(session: ClientSession, manager: ClientManager): void {
    session.spareControllers = [];
    session.hearsAllLogs = this.#isHandshakeEra;
    const logs = manager.logs$.subscribe((log) => {
      const notification = session.hearsAllLogs && session.isInitialized && logNotification(log, session.logLevel);
      if (notification) session.writer?.notify(notification);
    });
    onAbort(session.ended, () => logs.unsubscribe());
    session.onNotification = ({ method }) => {
      if (method === 'notifications/initialized') this.#markInitialized(session);
      if (method === 'notifications/roots/list_changed') manager.setRoots(this.managerOptions.roots ?? []);
    };
  }
}
