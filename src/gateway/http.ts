import { lookup } from 'node:dns/promises';
import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import { type AddressInfo, BlockList, isIPv6 } from 'node:net';
import { toWebRequest } from '@modelcontextprotocol/node';
import { INTERNAL_ERROR, isLegacyRequest, PARSE_ERROR } from '@modelcontextprotocol/server';
import { messageOf, PatchbayError } from '../contracts/errors.js';
import { isRecord } from '../support/json.js';
import { quoted } from '../support/text.js';
import { settledWithin } from '../support/waiting.js';
import { type Access, checkAccess, Refusal } from './guard.js';
import type { Endpoint, Hub } from './hub.js';
import { type SessionLimits, Sessions } from './sessions.js';
import { StatelessRequests } from './stateless-requests.js';

export interface HttpOptions extends Partial<SessionLimits> {
  /** 0 takes a free one. */
  readonly port: number;
  /** By default, 127.0.0.1. An address that is not loopback needs a `token`. */
  readonly host?: string;
  /** The bearer token that every request must carry. */
  readonly token?: string;
  readonly maxBodyBytes?: number;
}

const PATH = '/mcp';
const MAX_BODY_BYTES = 16 * 1024 * 1024;
const IDLE_TIMEOUT_MS = 30 * 60_000;
const MAX_SESSIONS = 1000;
/** Time for the last bytes of each stream to go out. */
const CLOSE_WAIT_MS = 200;

const LOOPBACK = new BlockList();
LOOPBACK.addSubnet('127.0.0.0', 8);
LOOPBACK.addAddress('::1', 'ipv6');

/** Serves Streamable HTTP: sessions for handshake-era clients, and single requests for stateless ones. */
export async function serveHttp(hub: Hub, options: HttpOptions): Promise<Endpoint> {
  const { port, maxBodyBytes = MAX_BODY_BYTES, idleTimeout = IDLE_TIMEOUT_MS, maxSessions = MAX_SESSIONS } = options;
  const { address, access } = await resolveAccess(options);
  const sessions = new Sessions(hub, { idleTimeout, maxSessions });
  const stateless = new StatelessRequests(hub, maxSessions);

  const serve = async (request: IncomingMessage, response: ServerResponse): Promise<void> => {
    checkAccess(request.headers, access);
    if (request.url?.split('?')[0] !== PATH) throw new Refusal(404, `The MCP endpoint is ${PATH}.`);
    const { webRequest, body } = await read(request, maxBodyBytes);
    await ((await isLegacyRequest(webRequest, body)) ? sessions : stateless).serve(request, response, body);
  };
  const server = createServer((request, response) => {
    serve(request, response).catch((error: unknown) => {
      hub.note(error);
      refuse(response, error instanceof Refusal ? error : new Refusal(500, 'Internal error.', INTERNAL_ERROR));
    });
  });
  try {
    await once(server.listen(port, address), 'listening');
  } catch (cause) {
    throw invalid(`cannot listen on port ${port} (${messageOf(cause)}). Choose another port or address`, cause);
  }
  server.on('error', (error) => hub.logger.warn(`The gateway could not accept a connection: ${error.message}`));

  const closed = new Promise<void>((resolve) => server.once('close', resolve));
  return {
    url: `http://${access.hostname}:${(server.address() as AddressInfo).port}${PATH}`,
    closed,
    async close() {
      server.close();
      await Promise.all([sessions.close(), stateless.close()]);
      await settledWithin(closed, CLOSE_WAIT_MS);
      server.closeAllConnections();
    },
  };
}

async function resolveAccess({ host = '127.0.0.1', token }: HttpOptions): Promise<{ address: string; access: Access }> {
  if (token !== undefined && !/^[!-~]+$/.test(token))
    throw invalid('needs a token of one or more printable ASCII characters, with no space');
  const name = host.replace(/^\[(.*)\]$/, '$1');
  const hostname = URL.parse(`http://${isIPv6(name) ? `[${name}]` : name}`)?.hostname;
  // The address is looked up once, so that the one which is judged is the one which is bound.
  const found = hostname ? await lookup(name).catch(() => undefined) : undefined;
  if (!hostname || !found) throw invalid(`cannot find the host ${quoted(host)}. Give a name or address, with no port`);
  const isLoopback = LOOPBACK.check(found.address, found.family === 6 ? 'ipv6' : 'ipv4');
  if (!isLoopback && token === undefined) {
    throw invalid(
      `will not serve ${quoted(host)} without a token: anyone who reaches it could call every tool. Set PATCHBAY_TOKEN or pass --token`,
    );
  }
  return { address: found.address, access: { hostname, isLoopback, token } };
}

async function read(request: IncomingMessage, maxBytes: number): Promise<{ webRequest: Request; body: unknown }> {
  try {
    const webRequest = await toWebRequest(request, undefined, { maxRequestBodySize: maxBytes });
    return { webRequest, body: request.method === 'POST' ? await webRequest.json() : undefined };
  } catch (error) {
    if (isRecord(error) && error.status === 413) throw new Refusal(413, `The body is larger than ${maxBytes} bytes.`);
    throw new Refusal(400, 'The body is not JSON.', PARSE_ERROR);
  }
}

function refuse(response: ServerResponse, { status, message, rpcCode }: Refusal): void {
  if (response.headersSent) return void response.destroy();
  response.writeHead(status, {
    'content-type': 'application/json',
    ...(status === 401 && { 'www-authenticate': 'Bearer' }),
    // The rest of the body is not worth reading.
    ...(status === 413 && { connection: 'close' }),
  });
  response.end(JSON.stringify({ jsonrpc: '2.0', id: null, error: { code: rpcCode, message } }));
}

function invalid(problem: string, cause?: unknown): PatchbayError {
  return new PatchbayError('INVALID_CONFIG', `The gateway ${problem}.`, { cause });
}
