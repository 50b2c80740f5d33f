import dns from 'node:dns';
import http, { type Agent } from 'node:http';
import https from 'node:https';
import type { LookupFunction, Socket } from 'node:net';
import { allowedAddresses, isLocalName } from './networks.js';
import { isSecure, type Proxy } from './proxy.js';
import type { AgentSettings } from './tunnel-agent.js';

// These are Node's agents, because importing undici replaces the dispatcher of the global fetch.

export const moduleFor = (url: URL): typeof http | typeof https => (isSecure(url) ? https : http);

const lookUpLocalhost: LookupFunction = (_host, options, found) => dns.lookup('localhost', options, found);

/** An agent that reaches a URL directly, or by a tunnel through `proxy`. */
export async function agentFor(settings: AgentSettings, proxy?: Proxy): Promise<Agent> {
  if (proxy) return new (await import('./tunnel-agent.js')).TunnelAgent(proxy, settings);
  const { url, guard, signal, pooling } = settings;
  const { Agent } = moduleFor(url);
  if (!guard) return new Agent(isLocalName(url.hostname) ? { ...pooling, lookup: lookUpLocalhost } : pooling);
  const agent = new Agent(pooling);

  // The `lookup` option is not enough, since Node skips it for a host that is an IP address.
  const connect = agent.createConnection.bind(agent) as (options: object) => Socket;
  const connectGuarded = async (options: object): Promise<Socket> => {
    const addresses = await allowedAddresses(url, guard);
    signal.throwIfAborted();
    const { address, family } = addresses[0]!;
    const lookup: LookupFunction = (_host, { all }, found) =>
      setImmediate(() => (all ? found(null, addresses) : found(null, address, family)));
    return connect({ ...options, lookup });
  };
  return Object.assign(agent, {
    createConnection(options: object, done: (error: unknown, socket?: Socket) => void): void {
      connectGuarded(options).then((socket) => done(null, socket), done);
    },
  });
}
