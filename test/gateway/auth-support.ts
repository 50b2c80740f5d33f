import { randomUUID } from 'node:crypto';
import { createServer } from 'node:http';
import { type CryptoKey, exportJWK, generateKeyPair, type JWK, SignJWT } from 'jose';
import type { ClientManager } from 'mcp-patchbay';
import { createGateway, type GatewayAuth, type GatewayOptions, type TenantSource } from 'mcp-patchbay/gateway';
import { onTestFinished, vi } from 'vitest';
import { recordingLogger } from '../support/index.js';
import { testManager } from '../support/manager.js';
import { INITIALIZE, listenOn, post } from './support.js';

export const RESOURCE = 'https://tools.example.com/mcp';
export const METADATA_PATH = '/.well-known/oauth-protected-resource';
export const MINUTE = 60_000;

export interface Reply {
  readonly status: number;
  readonly headers: Record<string, string>;
  readonly result?: Record<string, unknown>;
  readonly error?: { readonly message: string };
}

export interface SigningKey {
  readonly privateKey: CryptoKey;
  readonly jwk: JWK;
}

export const bearer = (token: string) => ({ authorization: `Bearer ${token}` });

export async function newKey(alg = 'ES256'): Promise<SigningKey> {
  const { privateKey, publicKey } = await generateKeyPair(alg);
  return { privateKey, jwk: { ...(await exportJWK(publicKey)), alg, kid: randomUUID() } };
}

/** An issuer whose documents and tokens the test decides, for what a real one would never send. */
export async function scriptedIssuer({ path = '', metadataAt = '/.well-known/oauth-authorization-server' } = {}) {
  const key = await newKey();
  const state = { keys: [key], metadata: {} as object, keySet: undefined as string | undefined, isDown: false };
  const requests: string[] = [];
  const server = createServer(({ url: asked = '' }, response) => {
    requests.push(asked);
    if (state.isDown) response.writeHead(502).end();
    else if (asked === '/keys')
      response.end(state.keySet ?? JSON.stringify({ keys: state.keys.map(({ jwk }) => jwk) }));
    else if (asked !== metadataAt) response.writeHead(404).end();
    else response.end(JSON.stringify({ issuer: url, jwks_uri: `${origin}/keys`, ...state.metadata }));
  });
  const { origin } = new URL(await listenOn(server));
  const url = origin + path;
  const sign = (claims: object = {}, header: object = {}, { privateKey, jwk } = key): Promise<string> =>
    new SignJWT({ iss: url, aud: RESOURCE, sub: 'ann', scope: 'tools', exp: inSeconds(24 * 3600), ...claims })
      .setProtectedHeader({ alg: String(jwk.alg), kid: jwk.kid, typ: 'at+jwt', ...header })
      .sign(privateKey);
  const keyFetches = (): number => requests.filter((asked) => asked === '/keys').length;
  return Object.assign(state, { url, key, server, requests, sign, keyFetches });
}

export const inSeconds = (seconds: number): number => Math.floor(Date.now() / 1000) + seconds;

/** A gateway that needs the scope `tools`, mounted on every path of a server on loopback. */
export async function protectedGateway(
  auth: Pick<GatewayAuth, 'issuer'> & Partial<GatewayAuth>,
  source: ClientManager | TenantSource = testManager(),
  options: GatewayOptions = {},
) {
  const { logger, entries, warnings } = recordingLogger();
  const gateway = createGateway(source, {
    logger,
    auth: { resource: RESOURCE, scopes: ['tools'], ...auth },
    ...options,
  });
  onTestFinished(() => gateway.close());
  const url = await listenOn(createServer(gateway.handle));
  const send = (headers: object, message: object = INITIALIZE) => post(url, message, headers) as Promise<Reply>;
  const statusOf = async (token: string | Promise<string>) => (await send(bearer(await token))).status;
  return { url, send, statusOf, entries, warnings };
}

/** Stops the clocks, and gives the function that moves them on. With named timers, time also passes by itself. */
export function stopClock(...timers: ('setTimeout' | 'clearTimeout')[]): (ms: number) => void {
  vi.useFakeTimers({ toFake: ['Date', 'performance', ...timers], shouldAdvanceTime: timers.length > 0 });
  onTestFinished(() => void vi.useRealTimers());
  return (ms) => void vi.advanceTimersByTime(ms);
}
