import { MemoryStore } from 'mcp-patchbay';
import { expect, onTestFinished, test, vi } from 'vitest';
import { connect, failureOf } from '../remote/connect.js';
import { testManager } from '../support/manager.js';
import { json, startProtectedServer } from './provider.js';
import { paramsOf } from './support.js';

const DEVICE_CODE = 'urn:ietf:params:oauth:grant-type:device_code';
const oauth = { grant: 'device_code' };

/** Its issuer answers polls with `errors`, each `[code, status]`, and then "pending" until `approve` is called. */
async function startDeviceServer({ answer = {}, errors = [], ...options } = {}) {
  const metadata = { authorization_endpoint: undefined };
  const server = await startProtectedServer({ ...options, metadata });
  const { auth } = server;
  Object.assign(metadata, { device_authorization_endpoint: `${auth.origin}/device` });
  const device = { requests: [], polls: [], isApproved: false, approve: () => (device.isApproved = true) };
  auth.intercept = (request, response) => {
    const params = paramsOf(request);
    if (request.url === '/device') {
      device.requests.push({ ...params, authorization: request.headers.authorization });
      const codes = { device_code: 'device-secret', user_code: 'WDJB-MJHT', verification_uri: `${auth.origin}/enter` };
      return json(response, { ...codes, interval: 0, expires_in: 600, ...answer });
    }
    if (params.grant_type !== DEVICE_CODE) return false;
    device.polls.push(performance.now());
    const [error, status = 400] = errors.shift() ?? (device.isApproved ? [] : ['authorization_pending']);
    if (error || params.device_code !== 'device-secret') return json(response, { error }, status);
    auth.accessTokens.set('device-access', device.requests[0]);
    auth.refreshTokens.set('device-refresh', device.requests[0]);
    return json(response, { access_token: 'device-access', refresh_token: 'device-refresh', token_type: 'Bearer' });
  };
  return { ...server, device };
}

test('shows the code, polls until it is entered, and keeps tokens that refresh', async () => {
  const errors = [
    ['authorization_pending'],
    ['authorization_pending', 428],
    ['authorization_pending', 200],
    ['x', 503],
  ];
  const { url, auth, device } = await startDeviceServer({ errors });
  const [store, shown] = [new MemoryStore(), []];
  const openUrl = (request) => [shown.push(request), device.approve()];
  await connect({ url, oauth: { ...oauth, authorizationParams: { audience: 'api' } } }, { store, oauth: { openUrl } });
  expect(shown).toMatchObject([{ url: `${auth.origin}/enter`, userCode: 'WDJB-MJHT', server: 'remote' }]);
  expect(device.requests).toMatchObject([{ scope: 'read', resource: url, audience: 'api' }]);
  expect([...auth.clients.values()]).toMatchObject([{ grant_types: [DEVICE_CODE, 'refresh_token'] }]);
  expect(device.polls).toHaveLength(5);
  auth.accessTokens.clear();
  expect(await (await connect({ url, oauth }, { store })).echo()).toBe('hello');
});

test('by default prints the page and the code, without escape codes', async () => {
  const answer = { user_code: 'AB\u001b[2J', verification_uri: undefined, verification_url: 'https://login.test/go' };
  const { url, device } = await startDeviceServer({ answer });
  const write = vi.spyOn(process.stderr, 'write').mockImplementation(device.approve);
  onTestFinished(() => write.mockRestore());
  await connect({ url, oauth }, { oauth: { interactive: true } });
  expect(write.mock.calls.join()).toMatch('enter the code AB\\u{1b}[2J:\nhttps://login.test/go\n');
});

test('authenticates a pre-registered client, and does not wait for an authorize hook', async () => {
  const { url, device } = await startDeviceServer();
  const authorize = () => new Promise(() => device.approve());
  await connect(
    { url, oauth: { ...oauth, clientId: 'tv', clientSecret: 'tv-secret' } },
    { oauth: { authorize, confirmIssuer: () => true } },
  );
  expect(device.requests).toMatchObject([{ authorization: `Basic ${btoa('tv:tv-secret')}` }]);
});

test('waits five seconds longer after slow_down', async () => {
  const { url, device } = await startDeviceServer({ errors: [['slow_down']] });
  await connect({ url, oauth }, { oauth: { openUrl: device.approve } });
  expect(device.polls[1] - device.polls[0]).toBeGreaterThanOrEqual(5000);
});

test.each([
  [{ errors: [['access_denied']] }, 'access_denied'],
  [{ errors: [['expired_token']] }, 'expired_token'],
  [{ answer: { expires_in: 0.2 } }, 'The code expired'],
  [{ answer: { error: 'unauthorized_client' } }, 'unauthorized_client'],
  [{ answer: { user_code: null } }, 'no valid device_code, user_code'],
  [{ answer: { verification_uri: 'file:///tmp/program' } }, 'needs HTTPS'],
])('ends with a clear error for %j', async (options, message) => {
  const { url } = await startDeviceServer(options);
  const error = await failureOf(connect({ url, oauth }, { oauth: { openUrl: () => {} } }));
  expect([error.code, error.message]).toEqual(['AUTH_REQUIRED', expect.stringContaining(message)]);
});

test('is given up after loginTimeout, or when the manager closes', async () => {
  const { url, device } = await startDeviceServer();
  const openUrl = () => {};
  await expect(connect({ url, oauth }, { oauth: { openUrl, loginTimeout: 20 } })).rejects.toThrow('Nobody logged in');
  const manager = testManager({ oauth: { openUrl } });
  const failure = failureOf(manager.connectServer('remote', { url, oauth }));
  await expect.poll(() => device.polls.length).toBeGreaterThan(0);
  await manager.close();
  expect((await failure).code).toBe('CLOSED');
});

test('says so if the issuer does not offer it', async () => {
  const { url } = await startProtectedServer();
  await expect(connect({ url, oauth }, { oauth: { interactive: true } })).rejects.toThrow('does not offer the device');
});

test('beginLogin gives the code at once, and the server connects when it has been entered', async () => {
  const { url, auth, device } = await startDeviceServer();
  const manager = testManager({ oauth: { interactive: false } });
  await manager.applyConfig({ remote: { url, oauth } });
  expect(await manager.beginLogin('remote')).toEqual({ url: `${auth.origin}/enter`, userCode: 'WDJB-MJHT' });
  device.approve();
  await expect.poll(async () => Object.keys(await manager.getAllTools()).length).toBe(1);
});
