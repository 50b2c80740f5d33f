import { SkillsClient } from '@modelcontextprotocol/client/ext/skills';
import { McpServer } from '@modelcontextprotocol/server';
import { memorySkillFiles, SkillsExtension } from '@modelcontextprotocol/server/ext/skills';
import { expect, test } from 'vitest';
import { testManager } from '../support/manager.js';
import { never, startPuppet } from '../support/puppet.js';
import { serveOver } from '../support/sdk-servers.js';
import { ERA_PAIRS, inEra, officialClient } from './extension-support.js';
import { connectLines, startGateway } from './support.js';
import { serve } from './toolset-support.js';

const SKILLS = 'io.modelcontextprotocol/skills';

/** An official server with one skill on each page. Each skill's notes hold the server's label. */
async function officialServer(label: string, names: string[], era = 'handshake') {
  const files = names.flatMap((name) => [
    [
      `${name}/SKILL.md`,
      `---\nname: ${name}\ndescription: Helps.\nmetadata:\n  uri: skill://${name}/SKILL.md\n---\nSee the notes.`,
    ],
    [`${name}/more/notes.md`, label],
  ]);
  const skills = await SkillsExtension.load(memorySkillFiles(Object.fromEntries(files)), { pageSize: 1 });
  const make = () => new McpServer({ name: label, version: '1.0.0' }, { extensions: [skills] });
  return era === 'stateless'
    ? (await serveOver(era, make)).config
    : { type: 'in-memory', server: make(), protocol: 'legacy' };
}

async function skillsBehind(servers, era = 'stateless') {
  const gateway = await startGateway(servers);
  await gateway.started;
  const client = await officialClient(era, gateway);
  return { ...gateway, client, skills: new SkillsClient(client) };
}

const entry = (name: string, more = {}) => ({
  uri: `skill://${name}/SKILL.md`,
  frontmatter: { name, description: 'Helps.' },
  resources: 'dynamic',
  ...more,
});
const puppetWith = (answers, more = {}) =>
  startPuppet({ capabilities: { extensions: { [SKILLS]: {} } }, answers, ...more });
const listing = (...skills: object[]) => ({ 'skills/list': () => ({ skills }) });
const namesIn = ({ skills }) => skills.map(({ frontmatter }) => frontmatter.name);

test.each(ERA_PAIRS)('a %s client lists, gets and reads the skills of two %s servers', async (era, serverEra) => {
  const [a, b] = [
    await officialServer('a', ['pdf', 'doc'], serverEra),
    await officialServer('b', ['pdf', 'xls'], serverEra),
  ];
  const { skills } = await skillsBehind({ a, b }, era);
  const listed = (await skills.list()).skills;
  expect(listed.map(({ uri }) => uri.replace('/SKILL.md', ''))).toEqual([
    'skill://doc',
    'skill://pdf',
    'mcp://patchbay/b/skill://pdf',
    'skill://xls',
  ]);
  for (const [index, skill] of listed.entries()) {
    expect((await skills.get(skill.uri)).skill).toEqual(skill);
    expect(await skills.read(skill)).toMatchObject({ verified: true });
    expect(await skills.read(skill, 'more/notes.md')).toMatchObject({ text: 'aabb'[index], verified: true });
    const folder = skill.uri.replace('/SKILL.md', '');
    const children = async (uri: string) =>
      (await skills.readDirectory(uri)).resources.map((child) => child.uri).sort();
    expect(await children(folder)).toEqual([`${folder}/SKILL.md`, `${folder}/more`]);
    expect(await children(`${folder}/more`)).toEqual([`${folder}/more/notes.md`]);
  }
});

test('a skill is read from its server by a client that has listed nothing through this gateway', async () => {
  const cold = async () =>
    skillsBehind({ a: await officialServer('a', ['pdf']), b: await officialServer('b', ['xls']) });
  const { skill } = await (await cold()).skills.get('skill://xls/SKILL.md');
  expect(await (await cold()).skills.read(skill, 'more/notes.md')).toMatchObject({ text: 'b', verified: true });
  expect((await (await cold()).skills.readDirectory('skill://xls')).resources).toHaveLength(2);
});

test.each(ERA_PAIRS)('a %s client gets only its era’s cache fields from a %s server', async (era, serverEra) => {
  const cache = serverEra === 'stateless' && { ttlMs: 500, cacheScope: 'public' };
  const page = () => ({ skills: [entry('pdf')], skill: entry('pdf'), resources: [], ...cache });
  const answers = { 'skills/list': page, 'skills/get': page, 'resources/directory/read': page };
  const server = await puppetWith(answers, {
    era: serverEra,
    capabilities: { extensions: { [SKILLS]: { directoryRead: true } } },
  });
  const { request } = await connectLines({ s: server.config() });
  for (const method of Object.keys(answers)) {
    const { ttlMs, cacheScope } = (await request(method, inEra(era, { uri: 'skill://pdf/SKILL.md' }))).result;
    const expected = { ttlMs: cache && method !== 'skills/list' ? 500 : 0, cacheScope: 'private' };
    expect({ ttlMs, cacheScope }).toEqual(era === 'stateless' ? expected : {});
  }
});

test('a server that fails, hangs, pages without end or lists an invalid skill does not cost the list', async () => {
  let page = 0;
  const servers = await Promise.all(
    [
      { 'skills/list': () => Promise.reject({ message: 'No disk' }) },
      { 'skills/list': never },
      { 'skills/list': () => ({ skills: [entry('circle')], nextCursor: 'again' }) },
      { 'skills/list': () => ({ skills: Array(500).fill(entry('endless')), nextCursor: `${++page}` }) },
      listing(entry('Bad Name'), entry('outside', { resources: [] }), { uri: 7 }, entry('good')),
    ].map((answers) => puppetWith(answers)),
  );
  const { skills, warnings } = await skillsBehind(
    Object.fromEntries(servers.map((one, index) => [`s${index}`, one.config()])),
  );
  expect(namesIn(await skills.list())).toEqual(['circle', 'endless', 'good']);
  expect(warnings().filter((warning) => warning.includes('Not all skills'))).toHaveLength(3);
  await expect.poll(() => servers[1].paramsOf('notifications/cancelled')).toHaveLength(1);
});

test('the list fails if every server’s does', async () => {
  const server = await puppetWith({ 'skills/list': () => Promise.reject({ message: 'No disk' }) });
  await expect((await skillsBehind({ s: server.config() })).skills.list()).rejects.toThrow('No disk');
});

test('a dynamic skill’s files lead to its server, and a folder takes no resource from another', async () => {
  const a = await puppetWith(listing(entry('pdf')), { label: 'a' });
  const b = await puppetWith(listing(entry('xls'), entry('doc')), { label: 'b' });
  const c = await startPuppet({ label: 'c', resources: [{ name: 'mine', uri: 'skill://doc/mine' }] });
  const { skills, client } = await skillsBehind({ a: a.config(), b: b.config(), c: c.config() });
  const listed = (await skills.list()).skills;
  expect(await Promise.all(listed.map(async (skill) => (await skills.read(skill, 'new.md')).text))).toEqual([
    'a',
    'b',
    'b',
  ]);
  expect((await client.readResource({ uri: 'skill://doc/mine' })).contents).toMatchObject([{ text: 'c' }]);
});

test('a skill that no server lists is found, and a listed one is asked of its server alone', async () => {
  const a = await puppetWith({ ...listing(), 'skills/get': () => Promise.reject({ code: -32602, message: 'None' }) });
  const b = await puppetWith({
    ...listing(entry('pdf')),
    'skills/get': ({ uri }) => ({ skill: entry(uri.split('/')[2]) }),
  });
  const { skills } = await skillsBehind({ a: a.config(), b: b.config() });
  for (const name of ['pdf', 'unlisted']) expect((await skills.get(entry(name).uri)).skill).toEqual(entry(name));
  expect(a.paramsOf('skills/get')).toMatchObject([{ uri: entry('unlisted').uri }]);
});

test('directories can be read if one server reads them, also those of a server that does not', async () => {
  const file = (path: string) => ({ uri: `skill://doc/${path}`, digest: `sha256:${'0'.repeat(64)}`, size: 3 });
  const plain = await puppetWith(
    listing(entry('doc', { resources: ['SKILL.md', 'more/a.md', 'more/b.md'].map(file) })),
  );
  expect((await skillsBehind({ plain: plain.config() })).skills.directoryRead).toBe(false);
  const { skills } = await skillsBehind({ plain: plain.config(), full: await officialServer('full', ['pdf']) });
  expect((await skills.readDirectory('skill://doc')).resources).toEqual([
    { uri: 'skill://doc/SKILL.md', name: 'SKILL.md', size: 3 },
    { uri: 'skill://doc/more', name: 'more', mimeType: 'inode/directory' },
  ]);
  await expect(skills.readDirectory('skill://doc/none')).rejects.toMatchObject({ code: -32602 });
  expect(plain.paramsOf('resources/directory/read')).toEqual([]);
});

test('a server that the toolset hides is neither listed nor asked, and causes no clash', async () => {
  const [hidden, shown] = [
    await puppetWith(listing(entry('pdf'), entry('secret'))),
    await puppetWith(listing(entry('pdf'))),
  ];
  const manager = testManager();
  await manager.initializeFromConfig({ hidden: hidden.config(), shown: shown.config() });
  const skills = new SkillsClient(
    await officialClient('stateless', await serve(manager.toolset({ include: [{ server: 'shown' }] }))),
  );
  expect((await skills.list()).skills).toEqual([entry('pdf')]);
  for (const uri of ['skill://secret/SKILL.md', 'mcp://patchbay/hidden/skill://secret/SKILL.md'])
    await expect(skills.get(uri)).rejects.toThrow();
  expect(hidden.received.filter(({ method }) => method.startsWith('skills/'))).toEqual([]);
});
