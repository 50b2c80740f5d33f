import { OAuthPlugin } from 'mcp-patchbay';
import { expect, onTestFinished, test } from 'vitest';
import { auditedManager } from '../../examples/wrapped-oauth.js';
import { codeOf } from '../support/eras.js';
import { textOf } from '../support/index.js';
import { browse, startProtectedServer } from './provider.js';

test('the example that wraps OAuthPlugin logs in through it, and gives another server a fixed token', async () => {
  const [personal, service] = [await startProtectedServer(), await startProtectedServer()];
  service.auth.accessTokens.set('service-token', { resource: service.url });
  const events = [];
  const policy = { fixedTokens: new Map([[service.url, 'service-token']]), audit: (event) => events.push(event) };
  const manager = auditedManager(policy, { openUrl: browse });
  onTestFinished(() => manager.close());
  const echo = async (server) => textOf(await manager.executeTool('echo', { text: server }, { server }));

  await manager.connectServer('service', { url: service.url });
  expect([await echo('service'), service.auth.logins, service.refusals]).toEqual(['service', [], 0]);

  expect(await codeOf(manager.connectServer('personal', { url: personal.url }))).toBe('AUTH_REQUIRED');
  await manager.login('personal');
  expect(await echo('personal')).toBe('personal');
  await manager.logout('personal');
  expect(await codeOf(echo('personal'))).toBe('AUTH_REQUIRED');
  expect(events).toEqual(['login', 'logout'].map((action) => ({ action, server: 'personal' })));
});

test('OAuthPlugin refuses a misspelt option', () => {
  expect(() => new OAuthPlugin({ openURL: browse })).toThrow(
    expect.objectContaining({ code: 'INVALID_CONFIG', message: expect.stringContaining('openUrl') }),
  );
});
