import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { bearer, MINUTE, newKey, protectedGateway, scriptedIssuer, stopClock } from './auth-support.js';

async function start(options?: Parameters<typeof scriptedIssuer>[0]) {
  const pass = stopClock();
  const issuer = await scriptedIssuer(options);
  return { pass, issuer, ...(await protectedGateway({ issuer: issuer.url })) };
}

describe('discovery', () => {
  test.each([
    ['', '/.well-known/openid-configuration'],
    ['/', '/.well-known/oauth-authorization-server'],
    ['/realm', '/.well-known/oauth-authorization-server/realm'],
    ['/realm', '/.well-known/openid-configuration/realm'],
    ['/realm/', '/realm/.well-known/openid-configuration'],
  ])('an issuer at "%s" is found at %s', async (path, metadataAt) => {
    const { issuer, statusOf } = await start({ path, metadataAt });
    expect(await statusOf(issuer.sign())).toBe(200);
  });

  test.each([
    [{ metadata: { issuer: 'https://other.example' } }, 'names the issuer "https://other.example"'],
    [{ metadata: { jwks_uri: undefined } }, 'no https "jwks_uri"'],
    [{ metadata: { jwks_uri: 'data:application/json,{"keys":[]}' } }, 'no https "jwks_uri"'],
    [{ keySet: '<html>' }, 'malformed'],
    [{ keySet: ' '.repeat(2 ** 21) }, 'larger than'],
    [{ isDown: true }, 'HTTP 502'],
  ])('fault %# is a 503, and a warning that says %s', async (fault, words) => {
    const { issuer, send, warnings } = await start();
    Object.assign(issuer, fault);
    const { status, headers } = await send(bearer(await issuer.sign()));
    expect([status, headers['retry-after'], headers['www-authenticate']]).toEqual([503, '5', undefined]);
    expect(warnings()).toEqual([expect.stringContaining(words)]);
  });
});

describe('keys', () => {
  test('many requests share one fetch, and a token’s signature is checked once', async () => {
    const { issuer, statusOf } = await start();
    const token = await issuer.sign();
    expect(await Promise.all([token, token, issuer.sign({ sub: 'bob' })].map(statusOf))).toEqual([200, 200, 200]);
    const verify = vi.spyOn(crypto.subtle, 'verify');
    onTestFinished(() => verify.mockRestore());
    expect([await statusOf(token), await statusOf(issuer.sign({ sub: 'cy' }))]).toEqual([200, 200]);
    expect([issuer.keyFetches(), verify.mock.calls.length]).toEqual([1, 1]);
  });

  test('only so many tokens are remembered', async () => {
    const { issuer, statusOf } = await start();
    const first = await issuer.sign();
    await statusOf(first);
    for (let jti = 0; jti < 300; jti++) await statusOf(issuer.sign({ jti: String(jti).padEnd(11_000) }));
    const verify = vi.spyOn(crypto.subtle, 'verify');
    onTestFinished(() => verify.mockRestore());
    expect([await statusOf(first), verify.mock.calls.length]).toEqual([200, 1]);
  });

  test('a token that fails on its claims causes no fetch', async () => {
    const { issuer, statusOf } = await start();
    const tokens = ['opaque', issuer.sign({ exp: 1 }), issuer.sign({ iss: `${issuer.url}/` })];
    expect([await Promise.all(tokens.map(statusOf)), issuer.requests]).toEqual([[401, 401, 401], []]);
  });

  test.each([
    ['a new kid', {}],
    ['no kid', { kid: undefined }],
  ])('a new key with %s works at once, beside the old one', async (_name, header) => {
    const { issuer, statusOf } = await start();
    const old = await issuer.sign({}, header);
    expect(await statusOf(old)).toBe(200);
    const key = await newKey();
    issuer.keys.push(key);
    const tokens = [issuer.sign({}, header, key), issuer.sign({ sub: 'bob' }, header, key), old];
    expect([await Promise.all(tokens.map(statusOf)), issuer.keyFetches()]).toEqual([[200, 200, 200], 2]);
  });

  test('a withdrawn key stops working within five minutes, also for a token that has passed', async () => {
    const { pass, issuer, statusOf } = await start();
    const token = await issuer.sign();
    expect(await statusOf(token)).toBe(200);
    issuer.keys = [await newKey()];
    pass(5 * MINUTE);
    expect(await statusOf(token)).toBe(401);
  });

  test('unknown keys cause one fetch in ten seconds', async () => {
    const { pass, issuer, statusOf } = await start();
    await statusOf(issuer.sign());
    const key = await newKey();
    for (let kid = 0; kid < 20; kid++) expect(await statusOf(issuer.sign({}, { kid: `${kid}` }, key))).toBe(401);
    expect(issuer.keyFetches()).toBe(2);
    issuer.keys.push(key);
    pass(10_000);
    expect([await statusOf(issuer.sign({}, {}, key)), issuer.keyFetches()]).toEqual([200, 3]);
  });
});

describe('while the issuer is down', () => {
  test('a gateway with no keys answers 503, asks once in two seconds, and recovers', async () => {
    const { pass, issuer, statusOf, warnings } = await start();
    const token = await issuer.sign();
    issuer.isDown = true;
    expect(await statusOf(token)).toBe(503);
    const asked = issuer.requests.length;
    issuer.isDown = false;
    expect([await statusOf(token), issuer.requests.length]).toEqual([503, asked]);
    pass(2000);
    expect([await statusOf(token), warnings().length]).toEqual([200, 1]);
  });

  test('known keys work for six hours, and an unknown key is a 503', async () => {
    const { pass, issuer, statusOf } = await start();
    await statusOf(issuer.sign());
    issuer.server.close().closeAllConnections();
    pass(359 * MINUTE);
    const tokens = [issuer.sign({ sub: 'bob' }), issuer.sign({}, {}, await newKey()), issuer.sign({ exp: 1 })];
    expect(await Promise.all(tokens.map(statusOf))).toEqual([200, 503, 401]);
    pass(MINUTE);
    expect(await statusOf(issuer.sign())).toBe(503);
  });

  test('a key that it made meanwhile works once it is back', async () => {
    const { pass, issuer, statusOf } = await start();
    await statusOf(issuer.sign());
    const key = await newKey();
    Object.assign(issuer, { isDown: true, keys: [key] });
    const token = await issuer.sign({}, {}, key);
    expect(await statusOf(token)).toBe(503);
    issuer.isDown = false;
    pass(2000);
    expect(await statusOf(token)).toBe(200);
  });
});
