import { Client, type ClientOptions, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { onTestFinished } from 'vitest';
import { envelope } from './support.js';

export const ERA_PAIRS = ['handshake', 'stateless'].flatMap((client) =>
  ['handshake', 'stateless'].map((server) => [client, server]),
);

/** The official 2.x client, in either era. */
export async function officialClient(era: string, { url }: { url: string }, options: ClientOptions = {}) {
  const versionNegotiation = era === 'stateless' ? { mode: { pin: '2026-07-28' } } : undefined;
  const client = new Client({ name: 'host', version: '1.0.0' }, { ...options, versionNegotiation });
  onTestFinished(() => client.close());
  await client.connect(new StreamableHTTPClientTransport(new URL(url)));
  return client;
}

/** A raw request's params, as a client of that era writes them. */
export const inEra = (era: string, params: object = {}) =>
  era === 'stateless' ? { ...params, _meta: envelope() } : params;
