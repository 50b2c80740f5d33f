import { chmodSync, mkdirSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { credentialsIn } from '../../src/cli/sources/credentials.js';
import { tempDir } from '../support/index.js';
import { user } from './support.js';
import { unixOnly } from '../support/platform.js';

const url = 'https://example.test/mcp';
const header = ['-H', 'Authorization: Bearer hunter2-key'];

describe('add with a literal credential', () => {
  it.each([
    [[url, ...header]],
    [[url, '-H', 'X-Team: hunter2-of-the-shell']],
    [['https://ann:hunter2@example.test/mcp']],
    [[`${url}?api_key=hunter2`]],
    [['-e', 'API_KEY=hunter2', '--', 'server']],
    [['--', 'PASSWORD=hunter2 server']],
    [['--', 'server', '--token', 'hunter2']],
  ])('refuses %j, and neither saves nor shows it', async (args) => {
    const { cwd, run } = user();
    const { code, stdout, stderr } = await run(['add', 'docs', ...args], { env: { KEY: 'hunter2-of-the-shell' } });
    expect([code, readdirSync(cwd)]).toEqual([2, []]);
    expect(stderr).toMatch(/looks like a credential.*'\$\{NAME\}'.*--user/s);
    expect(stdout + stderr).not.toContain('hunter2');
  });

  it('saves it only in a private file outside a project, or with --literal', async () => {
    unixOnly('file modes');
    const { cwd, run } = user();
    const add = (name, ...more) => run(['add', name, url, ...header, '--json', ...more]);
    const [elsewhere, checkout] = [join(tempDir(), 'mcp.json'), tempDir()];
    mkdirSync(join(checkout, '.git'));
    for (const place of [['--user'], ['-c', elsewhere]]) {
      const { file } = JSON.parse((await add('a', ...place)).stdout);
      expect(statSync(file).mode & 0o777).toBe(0o600);
    }
    chmodSync(elsewhere, 0o644);
    for (const file of [elsewhere, join(checkout, 'mcp.json'), 'here.json'])
      expect((await add('b', '-c', file)).code).toBe(2);
    await add('c', '--literal');
    expect(readFileSync(join(cwd, '.mcp.json'), 'utf8')).toContain('hunter2');
  });
});

it.each([
  [{ headers: { Authorization: 'Bearer ${TOKEN}', Cookie: 'session=${env:S}', Accept: 'text/plain' } }, []],
  [
    { env: { API_KEY: '$KEY', TOKEN: '{env:T}', AUTH: 'none', DB: 'postgres://ann:${PW}@db/x', MAX_TOKENS: '500' } },
    [],
  ],
  [{ env: { GOOGLE_APPLICATION_CREDENTIALS: './not-yet/key.json', TOKEN: '~/not-yet/token' } }, []],
  [{ url: 'https://a1b2c3d4e5f6g7h8i9.example.test/mcp?key=${KEY}&region=eu' }, []],
  [{ args: ['-e', 'GITHUB_TOKEN', `image@sha256:${'a1'.repeat(32)}`, '--no-auth', 'x', '--token-file', 'y'] }, []],
  [{ args: ['-y', '@playwright/mcp@latest', '--header', 'Authorization:${AUTH}', 'ssh://git@example.test/x'] }, []],
  [{ env: { API_KEY: '${KEY:-hunter2}', DB: 'postgres://ann:hunter2@db/x' } }, ['env.API_KEY', 'env.DB']],
  [{ url: 'https://example.test/s/ZjQ5YTk3ZDItNjM4ZC00MzA0/mcp' }, ['url']],
  [{ url: 'https://${HOST}/mcp?token=hunter2' }, ['url']],
  [{ args: ['--api-key=hunter2', '--header', 'Authorization: Bearer hunter2'] }, ['args[0]', 'args[2]']],
])('%j holds credentials in %j', (entry, places) => {
  expect(credentialsIn(entry)).toEqual(places);
});
