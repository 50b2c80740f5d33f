import { once } from 'node:events';
import { createServer, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { type LoginRequest, messageOf, PatchbayError } from '../../../src/plugin/index.js';
import { ignore, refuseConfig } from '../../shared/errors.js';
import { showLoginPage } from './user-prompt.js';
import { isLoopback, type OAuthSetup } from '../setup.js';

/** Where the callback of one login arrives: a loopback port, or the `authorize` hook. */
interface RedirectReceiver {
  readonly uri: string;
  /** Sends the user to the login page, and resolves to the callback's query parameters. */
  readonly visit: (request: LoginRequest) => Promise<URLSearchParams>;
  close(): void;
}

/** `preferredUri` is the one that a stored client was registered with. Its port is used if it is free. */
export async function openRedirect(setup: OAuthSetup, preferredUri?: string): Promise<RedirectReceiver> {
  const { authorize, openUrl = showLoginPage } = setup.options;
  const fixed = setup.redirectUri;
  if (authorize) {
    if (!fixed) refuseConfig('"oauth.authorize" needs a "redirectUri": the route that takes the callback.');
    const visit: RedirectReceiver['visit'] = async (request) => new URL(await authorize(request), fixed).searchParams;
    return { uri: fixed, visit, close: ignore };
  }
  if (!fixed) {
    const anyPort = (): Promise<RedirectReceiver> => listenAt('http://127.0.0.1:0/callback', openUrl);
    return preferredUri ? listenAt(preferredUri, openUrl).catch(anyPort) : anyPort();
  }
  const url = URL.parse(fixed);
  if (url?.protocol !== 'http:' || !isLoopback(url)) {
    refuseConfig('A "redirectUri" that is not an http:// URL on this machine needs "oauth.authorize" or beginLogin().');
  }
  return listenAt(fixed, openUrl).catch((cause: unknown) => {
    const message = `The login cannot listen at ${fixed}: ${messageOf(cause)}. Free the port, and log in again.`;
    throw new PatchbayError('AUTH_REQUIRED', message, { cause });
  });
}

async function listenAt(uri: string, openUrl: (request: LoginRequest) => unknown): Promise<RedirectReceiver> {
  const url = new URL(uri);
  const host = url.hostname.endsWith('localhost') ? '127.0.0.1' : url.hostname.replace(/^\[|\]$/g, '');
  let awaited: { state: string; resolve(params: URLSearchParams): void } | undefined;
  const server = createServer((request, response) => {
    const called = URL.parse(request.url ?? '', uri);
    const login = awaited;
    // Any web page can call this port, so a stray request must not end the login.
    if (called?.pathname !== url.pathname || !login || called.searchParams.get('state') !== login.state) {
      return reply(response, 400, 'This is not the login that is awaited.');
    }
    response.on('close', () => login.resolve(called.searchParams));
    const outcome = called.searchParams.has('code') ? 'The login has been passed on.' : 'The login was refused.';
    reply(response, 200, `${outcome} You can close this page.`);
  });
  await once(server.listen(Number(url.port || 80), host), 'listening');
  const isAnyPort = url.port === '0';
  url.port = String((server.address() as AddressInfo).port);
  return {
    uri: isAnyPort ? url.href : uri,
    visit: (request) =>
      new Promise((resolve, reject) => {
        awaited = { state: request.state, resolve };
        Promise.resolve(openUrl(request)).catch(reject);
      }),
    close: () => server.close().closeAllConnections(),
  };
}

function reply(response: ServerResponse, status: number, text: string): void {
  const headers = { 'content-type': 'text/plain; charset=utf-8', 'cache-control': 'no-store', connection: 'close' };
  response.writeHead(status, headers).end(`${text}\n`);
}
