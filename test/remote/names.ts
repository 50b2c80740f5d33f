import dns from 'node:dns';
import { syncBuiltinESMExports } from 'node:module';
import { isIP } from 'node:net';
import { onTestFinished, vi } from 'vitest';

/** A loopback URL under a name that is not this machine's. Only `startProxy` and `resolveNames` resolve it. */
export const farAway = (url, host = 'mcp.test') => url.replace('127.0.0.1', host);

/** Replaces the resolver for one test. It knows `localhost` and these names, which may change, and no other. */
export function resolveNames(addresses) {
  async function resolve(host) {
    const address = isIP(host) ? host : { localhost: '127.0.0.1', ...addresses }[host];
    if (!address) throw Object.assign(new Error(`getaddrinfo ENOTFOUND ${host}`), { code: 'ENOTFOUND' });
    return [{ address, family: isIP(address) }];
  }
  const lookup = (host, options, done = options) =>
    resolve(host).then((all) => (options.all ? done(null, all) : done(null, all[0].address, 4)), done);
  const spies = [
    vi.spyOn(dns.promises, 'lookup').mockImplementation(resolve as never),
    vi.spyOn(dns, 'lookup').mockImplementation(lookup as never),
  ];
  syncBuiltinESMExports();
  onTestFinished(() => {
    for (const spy of spies) spy.mockRestore();
    syncBuiltinESMExports();
  });
}
