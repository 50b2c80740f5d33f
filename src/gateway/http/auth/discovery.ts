import { messageOf } from '../../../contracts/errors.js';
import { isRecord, isString, jsonOrNothing } from '../../../support/json/json.js';
import { quoted } from '../../../support/text/text.js';
import { isLoopbackUrl } from './settings.js';

/** For all the requests of one look-up together. */
const TIMEOUT_MS = 5000;
const MAX_DOCUMENT_BYTES = 1024 * 1024;

/** The text of the issuer's JSON Web Key Set. The metadata is read each time, since the keys may have moved. */
export async function fetchKeySet(issuer: string): Promise<string> {
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const url = await findKeySet(issuer, signal);
  const { status, text } = await get(url, signal);
  if (status !== 200) throw new Error(`${url} answered with HTTP ${status}`);
  return text;
}

async function findKeySet(issuer: string, signal: AbortSignal): Promise<string> {
  const problems: string[] = [];
  for (const url of metadataUrls(issuer)) {
    const { status, text } = await get(url, signal);
    const metadata = jsonOrNothing(text);
    if (status !== 200) problems.push(`${url} answered with HTTP ${status}`);
    else if (!isRecord(metadata) || !isString(metadata.issuer)) problems.push(`${url} holds no metadata`);
    else if (metadata.issuer !== issuer) problems.push(`${url} names the issuer ${quoted(metadata.issuer)}`);
    else if (!isSecure(metadata.jwks_uri, issuer)) problems.push(`${url} has no https "jwks_uri"`);
    else return metadata.jwks_uri;
  }
  throw new Error(problems.join('; '));
}

/** RFC 8414 and OpenID Connect Discovery, in the order in which MCP clients try them. */
function metadataUrls(issuer: string): Set<string> {
  const { origin, pathname } = new URL(issuer);
  const path = pathname.replace(/\/$/, '');
  return new Set([
    `${origin}/.well-known/oauth-authorization-server${path}`,
    `${origin}/.well-known/openid-configuration${path}`,
    `${origin}${path}/.well-known/openid-configuration`,
  ]);
}

function isSecure(address: unknown, issuer: string): address is string {
  const url = isString(address) ? URL.parse(address) : null;
  if (url?.protocol === 'http:') return isLoopbackUrl(url) && isLoopbackUrl(new URL(issuer));
  return url?.protocol === 'https:';
}

/** It follows no redirect, which could lead from https to http. */
async function get(url: string, signal: AbortSignal): Promise<{ status: number; text: string }> {
  try {
    const headers = { accept: 'application/json, application/jwk-set+json' };
    const { status, body } = await fetch(url, { headers, redirect: 'manual', signal });
    const chunks: Uint8Array[] = [];
    let bytes = 0;
    for await (const chunk of body ?? []) {
      bytes += chunk.length;
      if (bytes > MAX_DOCUMENT_BYTES) throw new Error(`it is larger than ${MAX_DOCUMENT_BYTES} bytes`);
      chunks.push(chunk);
    }
    return { status, text: new TextDecoder().decode(Buffer.concat(chunks)) };
  } catch (error) {
    // `fetch` says only "fetch failed", and keeps the reason in `cause`.
    const reason = (error instanceof Error && error.cause) || error;
    throw new Error(`${url} could not be read (${messageOf(reason)})`, { cause: error });
  }
}
