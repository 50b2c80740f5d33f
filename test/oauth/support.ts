import { MemoryStore } from 'mcp-patchbay';
import { onTestFinished, vi } from 'vitest';
import { echoOf, failureOf } from '../remote/connect.js';
import { recordingLogger } from '../support/index.js';
import { testManager } from '../support/manager.js';
import { browse, startProtectedServer } from './provider.js';

export const METADATA = '/.well-known/oauth-authorization-server';
export const withBrowser = { oauth: { openUrl: browse } };

/** A server that has been logged in to, and a manager on the same store that can ask nobody. */
export async function loggedIn({ store = new MemoryStore(), ...options } = {}) {
  const server = await startProtectedServer(options);
  const { logger, warnings } = recordingLogger();
  const manager = testManager({ store, logger, oauth: { openUrl: browse, interactive: false } });
  await failureOf(manager.initializeFromConfig({ remote: { url: server.url } }));
  await manager.login('remote');
  return { server, auth: server.auth, url: server.url, store, manager, warnings, echo: echoOf(manager) };
}

export function skipAhead(ms) {
  const now = Date.now.bind(Date);
  const clock = vi.spyOn(Date, 'now').mockImplementation(() => now() + ms);
  onTestFinished(() => clock.mockRestore());
}

/** A store that fails, or with `hang` never answers, while `isDown` is set. */
export function unreliableStore(hang = false, inner = new MemoryStore()) {
  const store = { isDown: false };
  for (const name of ['get', 'set', 'delete', 'withLock']) {
    const fail = () => (hang ? new Promise(() => {}) : Promise.reject(new Error('connection refused')));
    store[name] = (...args) => (store.isDown ? fail() : inner[name](...args));
  }
  return store;
}

/** The parameters of a request to the authorization server, from its form or its query. */
export const paramsOf = ({ url, body }) => Object.fromEntries(new URLSearchParams(body || url.split('?')[1]));

/** Changes the JSON with which an authorization server answers at `path`. */
export function alterAnswers(auth, path, change) {
  auth.intercept = ({ url }, response) => {
    const end = response.end.bind(response);
    if (url === path) response.end = (text) => end(JSON.stringify(change(JSON.parse(text))));
  };
}

/** Logs in at `url` as a browser would, and gives the URL that it would be sent back to. */
export const callbackFrom = async ({ url }) => (await fetch(url, { redirect: 'manual' })).headers.get('location');
