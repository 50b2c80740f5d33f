import fc from 'fast-check';
import { describe, expect, test, vi } from 'vitest';
import { SecretSet } from '../../src/support/secrets/secrets.js';

const nextTurn = () => new Promise(setImmediate);

describe('a definition', () => {
  test.each([
    ['NODE_ENV', 'production'],
    ['AWS_REGION', 'eu-central-1'],
    ['MODEL', 'text-embedding-3-large'],
    ['ROOT', '/home/ann/projects/website'],
    ['PWD', '/home/ann'],
    ['BASE_URL', 'https://api.example.com/v2?format=compact'],
    ['AUTH_MODE', 'password'],
    ['AUTH_URL', 'https://login.example.com/authorize'],
    ['MAX_TOKENS', '100000'],
    ['TOKENIZER', 'cl100k_base'],
    ['GIT_AUTHOR', 'Ann Example'],
    ['JIRA_PROJECT_KEY', 'PLATFORM'],
    ['CLASS', 'InternationalizationProvider'],
    ['Accept-Language', 'en-GB,en;q=0.9'],
  ])('keeps the setting %s=%s, which a log does not', (name, value) => {
    const held = new SecretSet();
    held.hold(value, name);
    for (const secrets of [new SecretSet({ env: { [name]: value } }), held]) {
      expect(secrets.redactDefinition(`Uses ${value}.`)).toBe(`Uses ${value}.`);
      expect(secrets.redact(`Uses ${value}.`)).toBe('Uses [redacted].');
    }
  });

  test.each([
    ['GITHUB_TOKEN', 'simple'],
    ['PGPASSWORD', 'hunter-two'],
    ['DB_PASS', 'hunter-two'],
    ['STRIPE_KEY', 'plain-words'],
    ['apiKey', 'plain-words'],
    ['X-Api-Key', 'plain-words'],
    ['Cookie', 'user=ann'],
    ['VALUE', 'Bearer plain-words'],
    ['VALUE', 'sk-proj-plain-words-only'],
    ['VALUE', '9f86d081884c7d659a2feaa0c55ad015'],
    ['VALUE', 'qTzLmWxRbNcVkHdPsYgJ'],
    ['VALUE', '123e4567-e89b-12d3-a456-426614174000'],
    ['AUTH_URL', 'https://hooks.example.com/services/T01/B02/x7Kq29LmZp04Rt58Vw'],
    ['DATABASE_URL', 'postgres://ann:hunter-two@db/app'],
    ['CONNECTION', 'Server=db;Password=hunter-two'],
    ['HEADERS', '{"Authorization": "plain-words"}'],
  ])('loses the credential %s=%s', (name, value) => {
    const held = new SecretSet();
    held.hold(value, name);
    for (const secrets of [new SecretSet({ env: { [name]: value } }), held]) {
      expect(secrets.redactDefinition(`Uses ${value}.`)).toBe('Uses [redacted].');
    }
  });

  test('loses the credentials of a URL, of arguments and of OAuth, and keeps the settings beside them', () => {
    const secrets = new SecretSet({
      url: 'https://ann:hunter-two@example.com/mcp?key=plain-words&profile=compact',
      args: ['--auth-mode', 'browser', '--token', 'argument'],
      oauth: { clientSecret: 'clients' },
    });
    secrets.add('refreshing');
    const text = 'hunter-two plain-words argument clients refreshing compact browser';
    expect(secrets.redactDefinition(text, () => '#')).toBe('# # # # # compact browser');
  });
});

describe('a held value', () => {
  const holdMany = (secrets) => {
    for (let count = 0; count < 1000; count++) secrets.hold(`passing-${count}`)();
  };

  test('is known however many others come and go, until its last holder has let go', async () => {
    const secrets = new SecretSet();
    const [first, second] = [secrets.hold('lasting'), secrets.hold('lasting')];
    first();
    first();
    holdMany(secrets);
    await nextTurn();
    expect(secrets.redact('lasting')).toBe('[redacted]');
    second();
    holdMany(secrets);
    expect(secrets.redact('lasting')).toBe('[redacted]');
    await nextTurn();
    expect(secrets.redact('lasting passing-999')).toBe('lasting [redacted]');
  });

  test('is found wherever it stands, however much it shares with the others', () => {
    const text = (minLength) => fc.string({ unit: fc.constantFrom('a', 'b', '語'), minLength, maxLength: 12 });
    const property = fc.property(fc.array(text(6), { minLength: 1 }), text(0), text(0), (values, before, after) => {
      const secrets = new SecretSet();
      for (const value of values) secrets.hold(value);
      for (const value of values) expect(secrets.redact(before + value + after)).not.toContain(value);
    });
    fc.assert(property, { seed: 3, numRuns: 200 });
  });

  test.each([(n) => `Bearer token-${n}`, (n) => `eyJhbGciOi.${n}.same-signature`])(
    'does not make a log cost more for each other one: %#',
    (tokenOf) => {
      const comparisons = (count) => {
        const secrets = new SecretSet();
        for (let n = 0; n < count; n++) secrets.hold(tokenOf(10_000 + n));
        const log = `Refused ${tokenOf(10_007)}.`;
        expect(secrets.redact(log)).toBe('Refused [redacted].');
        const spies = [vi.spyOn(String.prototype, 'includes'), vi.spyOn(String.prototype, 'startsWith')];
        secrets.redact(log);
        const total = spies.reduce((sum, spy) => sum + spy.mock.calls.length, 0);
        vi.restoreAllMocks();
        return total;
      };
      expect(comparisons(3000)).toBeLessThanOrEqual(comparisons(30) * 3);
    },
  );

  test('pushes out no value that was added', async () => {
    const secrets = new SecretSet();
    secrets.add('refresh-token');
    holdMany(secrets);
    await nextTurn();
    expect(secrets.redact('refresh-token')).toBe('[redacted]');
  });
});
