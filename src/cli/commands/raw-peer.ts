import {
  CAPABILITIES_KEY,
  CLIENT_INFO_KEY,
  FIRST_STATELESS_VERSION,
  HANDSHAKE_VERSIONS,
  METHOD_NOT_FOUND,
  UNSUPPORTED_VERSION,
  VERSION_KEY,
} from '../../contracts/protocol.js';
import { MCPProcess, type MCPProcessOptions, PatchbayError } from '../../index.js';
import { ignore, settledWithin } from '../../support/async/waiting.js';
import { withBigInts } from '../../support/json/exact-json.js';
import { isRecord } from '../../support/json/json.js';
import { PACKAGE_INFO } from '../../support/mcp/package-info.js';

/** Unlike in MCP, `params` may be a list. With no `id`, it is a notification. */
export interface RawRequest {
  readonly id?: string | number;
  readonly method: string;
  readonly params?: unknown;
}

type RawResponse = Awaited<ReturnType<MCPProcess['send']>>;

const STATELESS_META = {
  [VERSION_KEY]: FIRST_STATELESS_VERSION,
  [CLIENT_INFO_KEY]: PACKAGE_INFO,
  [CAPABILITIES_KEY]: {},
};
const INITIALIZED = 'notifications/initialized';
export const MCP_METHOD = /^(tools|resources|prompts|completion|logging|tasks|subscriptions)\//;
/** A plain JSON-RPC server may never answer `initialize`, so a non-MCP method waits for it only this long. */
const PLAIN_WAIT_MS = 1000;

/** A child process that speaks JSON-RPC. MCP's handshake or `_meta` is added, unless the input has its own. */
export class RawPeer {
  /** Whether the program has exited or could not start. */
  hasEnded = false;
  readonly #options: MCPProcessOptions;
  #child: MCPProcess;
  #handshake: Promise<void> | undefined;
  #restarting: Promise<void> | undefined;
  #owesInitialized = false;
  #isStateless = false;
  #isClosed = false;

  constructor(
    options: MCPProcessOptions,
    private isHandshakeOurs: boolean,
    private readonly listen: (child: MCPProcess) => void,
  ) {
    this.#options = options;
    this.#child = this.#create();
  }

  start(): Promise<void> {
    return this.#child.start();
  }

  close(): Promise<void> {
    this.#isClosed = true;
    return this.#child.close();
  }

  /** Resolves to the response, or to nothing for a notification. */
  async send(request: RawRequest): Promise<RawResponse | undefined> {
    const { method, params } = request;
    const meta = isRecord(params) && isRecord(params._meta) ? params._meta : {};
    const completesHandshake = this.isHandshakeOurs && method === 'initialize';
    if (method === 'initialize' || method === 'server/discover' || VERSION_KEY in meta) this.isHandshakeOurs = false;
    if (this.isHandshakeOurs) {
      const isFirst = !this.#handshake;
      this.#handshake ??= this.#shakeHands({ mayBePlain: !MCP_METHOD.test(method) });
      if (MCP_METHOD.test(method)) await this.#handshake;
      else if (isFirst) await settledWithin(this.#handshake, PLAIN_WAIT_MS);
      // Ending a process can take longer than that wait.
      await this.#restarting;
    }
    if (this.#owesInitialized && method !== INITIALIZED) await this.#child.write({ method: INITIALIZED });
    this.#owesInitialized = false;

    if (request.id === undefined) return this.#child.write(request).then(() => undefined);
    const isWrapped = this.#isStateless && !Array.isArray(params);
    const response = await this.#child.send(
      isWrapped ? { ...request, params: { ...(params as object), _meta: { ...STATELESS_META, ...meta } } } : request,
    );
    if (completesHandshake && !response.error) this.#owesInitialized = true;
    return withBigInts(response);
  }

  #create(): MCPProcess {
    const child = new MCPProcess(this.#options);
    child.on('error', () => (this.hasEnded ||= child === this.#child));
    child.on('request', ({ id, method }) => {
      const answer =
        method === 'ping' ? { result: {} } : { error: { code: METHOD_NOT_FOUND, message: 'Method not found' } };
      child.write({ id, ...answer }).catch(ignore);
    });
    this.listen(child);
    return child;
  }

  async #shakeHands({ mayBePlain }: { mayBePlain: boolean }): Promise<void> {
    const params = { protocolVersion: HANDSHAKE_VERSIONS[0], capabilities: {}, clientInfo: PACKAGE_INFO };
    try {
      // Some servers need a numeric id. This one is unlikely to be in the input.
      const { result, error } = await this.#child.send({ id: 2 ** 31 - 1, method: 'initialize', params });
      if (isRecord(result) && 'protocolVersion' in result) this.#owesInitialized = true;
      this.#isStateless = isRecord(error) && error.code === UNSUPPORTED_VERSION;
    } catch (error) {
      if (this.#isClosed || (error instanceof PatchbayError && error.code === 'TIMEOUT')) return;
      if (!mayBePlain) throw error;
      await (this.#restarting = this.#restart());
    }
  }

  /** A plain server may exit on a method that it does not know. */
  async #restart(): Promise<void> {
    await this.#child.close();
    if (this.#isClosed) return;
    this.hasEnded = false;
    this.#child = this.#create();
    await this.#child.start().catch(ignore);
  }
}
