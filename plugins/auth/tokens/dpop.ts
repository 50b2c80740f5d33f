import { type JsonWebKey, webcrypto } from 'node:crypto';
import { DpopSession, generateDpopKeyPair } from '@modelcontextprotocol/client';
import { hashOf } from '../../../src/plugin/index.js';

const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256' };

/** The key is extractable because it is stored with the tokens, which another process cannot use without it. */
export async function newDpopKey(): Promise<JsonWebKey> {
  const { privateKey } = await generateDpopKeyPair({ alg: 'ES256', extractable: true });
  return { ...(await webcrypto.subtle.exportKey('jwk', privateKey)) };
}

export async function dpopSession(key: JsonWebKey): Promise<DpopSession> {
  const { crv, kty, x, y } = key;
  const publicJwk = { crv, kty, x, y };
  const privateKey = await webcrypto.subtle.importKey('jwk', key, ALGORITHM, false, ['sign']);
  const publicKey = await webcrypto.subtle.importKey('jwk', publicJwk, ALGORITHM, true, ['verify']);
  const thumbprint = Buffer.from(hashOf(publicJwk), 'hex').toString('base64url');
  return DpopSession.create({ keyPair: { alg: 'ES256', privateKey, publicKey, publicJwk, thumbprint } });
}
