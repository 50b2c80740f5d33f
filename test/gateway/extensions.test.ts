import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { SkillsClient } from '@modelcontextprotocol/client/ext/skills';
import { McpServer } from '@modelcontextprotocol/server';
import { memorySkillFiles, SkillsExtension } from '@modelcontextprotocol/server/ext/skills';
import { expect, onTestFinished, test } from 'vitest';
import { startPuppet } from '../support/puppet.js';
import { connectLines, startGateway } from './support.js';

const UNLOCK = 'vault/unlock';
const declaring = (id) => ({ capabilities: { extensions: { [id]: {} } } });
const [VAULT, WEATHER] = [declaring('com.example/vault'), declaring('com.example/weather')];
const lacking = { answers: { [UNLOCK]: () => Promise.reject({ code: -32601, message: 'Method not found' }) } };
const listing = { resources: [{ uri: 'safe://1', name: 'safe' }] };

async function connect(fieldsByServer) {
  const puppets = await Promise.all(fieldsByServer.map((fields) => startPuppet(fields)));
  const { request } = await connectLines(Object.fromEntries(puppets.map((one, index) => [`s${index}`, one.config()])));
  return { request, received: () => puppets.map((one) => one.paramsOf(UNLOCK)) };
}

test.each([
  ['the one that declares it', [WEATHER, {}, VAULT], [0, 0, 1], undefined],
  [
    'the one that declares it as experimental',
    [WEATHER, { capabilities: { experimental: { vault: {} } } }],
    [0, 1],
    undefined,
  ],
  ['its declarer, and not the server of its URI', [{ ...WEATHER, ...listing }, VAULT], [0, 1], undefined],
  ['the declarer that has its URI', [VAULT, { ...VAULT, ...listing }], [0, 1], undefined],
  ['no other, if the first declarer does not know it', [{ ...VAULT, ...lacking }, VAULT, WEATHER], [1, 0, 0], -32601],
  ['none, if none declares it', [WEATHER, {}], [0, 0], -32601],
  [
    'one whose id has its name among other words',
    [WEATHER, declaring('com.example.secretVault/v1')],
    [0, 1],
    undefined,
  ],
  ['none, if the only server does not declare it', [WEATHER], [0], -32601],
  ['none, if two extensions have its name', [declaring('org.example/vault'), VAULT], [0, 0], -32601],
])('of the servers, an extension’s request reaches %s', async (_case, servers, counts, code) => {
  const { request, received } = await connect(servers);
  const { error } = await request(UNLOCK, { passphrase: 'open-sesame', uri: 'safe://1' });
  expect([received().map(({ length }) => length), error?.code]).toEqual([counts, code]);
});

test.each([
  ['down', (vault) => vault.stop()],
  ['disabled', (_vault, config) => (config.disabled = true)],
])('no other server gets the request of one that is %s, or removed since', async (_state, spoil) => {
  const [weather, vault] = [await startPuppet(WEATHER), await startPuppet(VAULT)];
  const config = vault.config();
  spoil(vault, config);
  const { request, manager } = await connectLines({ weather: weather.config(), vault: config });
  await request(UNLOCK);
  await request('com.example/unlock');
  await manager.applyConfig({ weather: weather.config() });
  expect((await request(UNLOCK)).error.code).toBe(-32601);
  expect([...weather.paramsOf(UNLOCK), ...weather.paramsOf('com.example/unlock')]).toEqual([]);
});

test('a qualified URI chooses among the declarers, and arrives as its server gave it', async () => {
  const { request, received } = await connect([0, 1].map(() => ({ ...VAULT, ...listing })));
  const { uri } = (await request('resources/list')).result.resources[1];
  await request(UNLOCK, { uri });
  expect(received()).toMatchObject([[], [{ uri: 'safe://1' }]]);
});

test('the official client reads and verifies a skill from each of two servers that use the same URIs', async () => {
  const serverOf = async (name) => {
    const files = {
      'pdf/SKILL.md': '---\nname: pdf\ndescription: Reads PDFs.\n---\nSee notes.md',
      'pdf/notes.md': name,
    };
    const skills = await SkillsExtension.load(memorySkillFiles(files));
    return { type: 'in-memory', server: new McpServer({ name, version: '1.0.0' }, { extensions: [skills] }) };
  };
  const gateway = await startGateway({ a: await serverOf('a'), b: await serverOf('b') });
  await gateway.started;
  const client = new Client({ name: 'host', version: '1.0.0' });
  onTestFinished(() => client.close());
  await client.connect(new StreamableHTTPClientTransport(new URL(gateway.url)));
  const { resourceTemplates } = await client.listResourceTemplates();
  const skills = new SkillsClient(client);
  const notes = [];
  for (const uri of resourceTemplates.map(({ uriTemplate }) => uriTemplate.replace('{+path}', 'pdf/SKILL.md')))
    notes.push(await skills.read((await skills.get(uri)).skill, 'notes.md'));
  expect(notes).toMatchObject(['a', 'b'].map((text) => ({ text, verified: true })));
});
