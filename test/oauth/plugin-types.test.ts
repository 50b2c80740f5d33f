import { HttpTransportPlugin } from 'mcp-patchbay';
import { expect, test } from 'vitest';
import { eraServer } from '../eras/support.js';
import { echoOf } from '../remote/connect.js';
import { codeOf } from '../support/eras.js';
import { testManager } from '../support/manager.js';
import { browse, startProtectedServer } from './provider.js';

class Subclass extends HttpTransportPlugin {
  override readonly type = 'corp';
}
const http = new HttpTransportPlugin();
const delegate = { type: 'corp', create: (config, context) => http.create({ ...config, type: 'http' }, context) };

test.each([
  ['a subclass', new Subclass()],
  ['a delegate', delegate],
])('%s of the HTTP plugin negotiates, logs in and logs out as HTTP does', async (_, plugin) => {
  const manager = testManager({ transports: [plugin], oauth: { openUrl: browse, interactive: false } });
  const { config, journal } = await eraServer('stateless', 'http');
  await manager.connectServer('open', { ...config, type: 'corp', includeTools: [] });
  expect(journal()).not.toContain('initialize');

  const { url } = await startProtectedServer();
  expect(await codeOf(manager.connectServer('remote', { type: 'corp', url }))).toBe('AUTH_REQUIRED');
  await manager.login('remote');
  expect(await echoOf(manager)()).toBe('hello');
  await manager.logout('remote');
  expect(await codeOf(echoOf(manager)())).toBe('AUTH_REQUIRED');
});
