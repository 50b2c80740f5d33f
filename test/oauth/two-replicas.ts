import { MemoryStore } from 'mcp-patchbay';
import { startMcpServer } from '../remote/servers.js';
import { testPool } from '../support/manager.js';
import { startProtectedServer } from './provider.js';
import { callbackFrom } from './support.js';

export const redirectUri = 'https://app.test/callback';

/** Two pools on one store, and a manager of the tenant "ann" from each. */
export async function twoReplicas({ newStore = sharing(new MemoryStore()), config = {}, oauth = {}, ...options } = {}) {
  const hooks = { onRequest: (_request): unknown => undefined };
  const start = (guard) =>
    startMcpServer(async (request, response) => (await hooks.onRequest(request), guard(request, response)));
  const server = await startProtectedServer({ start });
  const servers = () => ({ remote: { url: server.url, ...config } });
  const pools = [1, 2].map(() =>
    testPool({ store: newStore(), servers, oauth: { redirectUri, ...oauth }, ...options }),
  );
  const [a, b] = await Promise.all(pools.map((pool) => pool.get('ann')));
  /** The number of the login whose token the last call carried. */
  function lastCaller() {
    const terms = server.auth.accessTokens.get(server.calls().at(-1).headers.authorization.slice(7));
    return server.auth.logins.indexOf(terms) + 1;
  }
  return { server, auth: server.auth, pools, a, b, hooks, lastCaller };
}

export const sharing = (store) => () => store;
export const logIn = async (manager) => manager.completeLogin(await callbackFrom(await manager.beginLogin('remote')));
