import { createHash } from 'node:crypto';
import { mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { FileStore } from 'mcp-patchbay';
import { expect, it } from 'vitest';
import { startProtectedServer } from '../oauth/provider.js';
import { recordingLogger, tempDir } from '../support/index.js';
import { testPool } from '../support/manager.js';

// The keys, values and file names of release 0.1.0, spelled out.
const hash = (value) => createHash('sha256').update(JSON.stringify(value)).digest('hex');
const fileOf = (key) =>
  `${key
    .slice(0, 32)
    .toLowerCase()
    .replace(/[^a-z\d]+/g, '_')}_${hash(key).slice(0, 40)}`;
const approval = (server, url) => ({
  [`approval/${hash({ address: { type: 'http', url }, server, tool: 'echo' })}`]: {
    hash: 'hash',
    definition: { name: 'echo' },
  },
});

function login({ url, auth }, clientId = '') {
  const server = { issuer: auth.origin, resource: url };
  const authority = { ...server, metadata: { revocation_endpoint: `${auth.origin}/revoke` } };
  const client = { client_id: 'client', redirect_uris: ['https://app.test/callback'] };
  return {
    [`oauth-server/${hash([url, clientId, true])}`]: server,
    [`oauth-tokens/${hash([auth.origin, url, clientId, true])}`]: { authority, client, accessToken: 'token' },
    [`oauth-client/${hash([auth.origin, url, 'https://app.test/callback'])}`]: client,
  };
}

const filesOf = (tenant, records) => Object.keys(records).map((key) => fileOf(`tenant/"${tenant}"/${key}`));

function folderWith(tenants, records) {
  const stateDir = tempDir();
  mkdirSync(join(stateDir, 'records'));
  for (const tenant of tenants) {
    for (const [key, value] of Object.entries(records)) {
      const path = join(stateDir, 'records', fileOf(`tenant/"${tenant}"/${key}`));
      writeFileSync(path, JSON.stringify({ version: 1, value }));
    }
  }
  const files = () => readdirSync(join(stateDir, 'records')).filter((name) => !name.startsWith('tenant_purged'));
  return { stateDir, files };
}

const LOOKALIKES = [
  ['customer:acme-corp:user:1001', 'customer:acme-corp:user:1002'],
  ['Acme', 'acme'],
  ['ann.lee', 'ann-lee'],
  ['東京', '大阪'],
];

it.each(LOOKALIKES)('a purge of %s keeps the only records, which are those of %s', async (tenant, other) => {
  const remote = await startProtectedServer();
  for (const records of [approval('crm', remote.url), { ...login(remote), [`catalogue/${hash('any')}`]: {} }]) {
    const { stateDir, files } = folderWith([other], records);
    await testPool({ stateDir, servers: () => ({ crm: { url: remote.url } }) }).purge(tenant);
    for (const key of Object.keys(records)) await new FileStore(stateDir).get(`tenant/"${other}"/${key}`);
    expect(files().sort()).toEqual(filesOf(other, records).sort());
  }
  expect([remote.requests, remote.auth.requests]).toEqual([[], []]);
});

it.each(LOOKALIKES)("a purge of %s deletes and revokes what is that tenant's, beside %s", async (tenant, other) => {
  const [remote, unconfigured] = [await startProtectedServer(), await startProtectedServer()];
  const { url } = remote;
  const records = {
    ...approval('crm', url),
    ...approval('docs', url),
    ...login(remote, 'app'),
    ...login(unconfigured),
  };
  const { stateDir, files } = folderWith([tenant, other], records);
  const servers = () => ({ crm: { url, oauth: { clientId: 'app' }, disabled: true } });
  await testPool({ stateDir, servers, sharedServers: { docs: { url } } }).purge(tenant);
  expect(files().sort()).toEqual(filesOf(other, records).sort());
  expect([remote, unconfigured].map(({ auth }) => auth.requests.map((request) => request.url))).toEqual([
    ['/revoke'],
    ['/revoke'],
  ]);
  expect(remote.requests).toEqual([]);
});

it('reports a record that nothing proves, and deletes it when the purged tenant would use it', async () => {
  const { url } = await startProtectedServer();
  const [tenant, other] = LOOKALIKES[0];
  const records = approval('crm', url);
  const { stateDir, files } = folderWith([tenant, other], records);
  const { logger, warnings } = recordingLogger();
  await testPool({ stateDir, logger }).purge(tenant);
  expect(files()).toHaveLength(2);
  expect(warnings()).toEqual([expect.stringContaining(filesOf(tenant, records)[0])]);

  const read = (name) => new FileStore(stateDir).get(`tenant/"${name}"/${Object.keys(records)[0]}`);
  expect([await read(tenant), await read(other)]).toEqual([undefined, expect.stringContaining('echo')]);
  expect(files()).toEqual(filesOf(other, records));
});
