import type { JSONRPCMessage } from '@modelcontextprotocol/server';
import { serveStdio } from '@modelcontextprotocol/server/stdio';
import { type ChangeFeed, isListen } from './changes.js';
import type { Endpoint, Hub } from './hub.js';
import { GatewayServer } from './server.js';
import { StandardStreams } from './standard-streams.js';

/** Serves the one client on stdin and stdout, in the era that it opens with. */
export function serveStandardStreams(hub: Hub): Endpoint {
  const transport = new StandardStreams();
  const listens = new Map<unknown, unknown>();
  let feed: ChangeFeed | undefined;
  let isEnded = false;
  const connection = serveStdio(
    async ({ era }) => {
      // The servers' instructions go into the greeting, and a host starts the gateway just before it greets.
      if (!hub.isSearch) await hub.listings.tools();
      const server = new GatewayServer(hub, era === 'modern');
      if (!isEnded) feed = server.announceChanges();
      feed?.watchFor(listens.values());
      return server;
    },
    { transport, onerror: hub.note },
  );

  // The SDK serves listen streams by itself, and does not say which resources they ask for.
  const { onmessage, onclose } = transport;
  transport.onmessage = (message: JSONRPCMessage) => {
    const isCancel = 'method' in message && message.method === 'notifications/cancelled';
    const hasEnded = isCancel && listens.delete(message.params?.requestId);
    if (isListen(message)) listens.set(message.id, message);
    if (hasEnded || isListen(message)) feed?.watchFor(listens.values());
    if ('method' in message && 'id' in message) transport.expectAnswer(message);
    onmessage?.(message);
    if (isCancel) transport.settle(message.params?.requestId);
  };
  const closed = new Promise<void>((resolve) => {
    transport.onclose = () => {
      isEnded = true;
      onclose?.();
      resolve();
    };
  });
  return { closed, close: () => connection.close() };
}
