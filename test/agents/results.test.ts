import { MemoryStore, ServerManager, TenantPool } from 'mcp-patchbay';
import { anthropicTools } from 'mcp-patchbay/agents';
import { describe, expect, onTestFinished, test } from 'vitest';
import { toolServer } from '../confirmation/support.js';
import { localServer, managerOf } from '../search/support.js';
import { nodeServer, officialServer, recordingLogger, textOf } from '../support/index.js';
import { linkTo } from '../support/link.js';
import { testPool } from '../support/manager.js';
import { png } from '../support/media.js';

const text = (value) => ({ type: 'text', text: value });
const call = async (source, name, input = {}, options = {}) =>
  (await anthropicTools(source, options).run([{ type: 'tool_use', id: 'a', name, input }]))[0];
const giving = (result) => managerOf([localServer('s', [{ name: 'get', run: () => result }])]);
const nextPage = (answer) => JSON.parse(/read_mcp_result with (\{.*\})\.\]$/.exec(textOf(answer))[1]);

describe('structured content', () => {
  const LONG = 'A line of the file.\n'.repeat(10);
  const DATA = png();
  const image = { type: 'image', mimeType: 'image/png', data: DATA };

  test.each([
    [[text('1 item')], { items: [{ id: 7 }] }, '{"items":[{"id":7}]}'],
    [[text('1 item')], { id: 1 }, '{"id":1}'],
    [[text('Looks broken')], { status: 'ok' }, '{"status":"ok"}'],
    [[text('{"id":7}')], { id: 7, next: 'b' }, '{"id":7,"next":"b"}'],
    [[text(`Read:\n${LONG}`)], { body: LONG, size: 200 }, '{"body":"[as above]","size":200}'],
    [[image], { png: DATA, width: 5 }, '{"png":"[as above]","width":5}'],
  ])('beside %j, %j is given', async (content, structuredContent, json) => {
    const answer = await call(await giving({ content, structuredContent }), 'get');
    expect(answer.content.slice(1)).toEqual([text(json)]);
  });

  test.each([
    [[text('{\n "b": 1.0,\n "a": "caf\\u00e9"\n}')], { a: 'café', b: 1 }],
    [[text('Found:\n```json\n{ "id": 7 }\n```')], { id: 7 }],
    [[text('42')], { result: 42 }],
    [[text('Saved.')], { content: 'Saved.' }],
    [[text('{"id":1}'), text('{"id":2}')], { result: [{ id: 1 }, { id: 2 }] }],
    [[image], { content: [image] }],
    [[text('Saved.')], {}],
  ])('%j already says %j', async (content, structuredContent) => {
    expect((await call(await giving({ content, structuredContent }), 'get')).content).toHaveLength(content.length);
  });

  test('counts towards the budget, and can be read on', async () => {
    const manager = await giving({ content: [text('1 item')], structuredContent: { body: `${'x'.repeat(1200)}end` } });
    const first = await call(manager, 'get', {}, { maxResultChars: 1000 });
    expect(textOf(first).length).toBeLessThanOrEqual(1000);
    expect(textOf(await call(manager, 'read_mcp_result', nextPage(first)))).toContain('xend"}');
  });
});

describe('a long result, with a new adapter for each turn', () => {
  const long = `${'x'.repeat(50_000)}end`;

  test("can be read through its manager, and not through another's", async () => {
    const manager = await giving({ content: [text(long)] });
    const page = nextPage(await call(manager, 'get'));
    expect(textOf(await call(new ServerManager(manager), 'read_mcp_result', page))).toContain('xend');
    expect(textOf(await call(await giving({}), 'read_mcp_result', page))).toMatch(/^NOT_FOUND/);
  });

  test("outlasts its tenant's manager but not a purge, and no other tenant can read it", async () => {
    const servers = () => ({ everything: nodeServer(officialServer('everything'), [], { lazy: true }) });
    const pool = new TenantPool({ servers, confirmation: 'allow', logger: recordingLogger().logger });
    onTestFinished(() => pool.close());
    const turn = (tenant, ...made) => pool.use(tenant, (manager) => call(new ServerManager(manager), ...made));
    const echo = { server_name: 'everything', tool_name: 'echo', tool_input: { message: long } };
    const page = nextPage(await turn('ann', 'use_tool_from_server', echo));
    await pool.evict('ann');
    expect(textOf(await turn('ann', 'read_mcp_result', page))).toContain('xend');
    expect(textOf(await turn('bob', 'read_mcp_result', page))).toMatch(/^NOT_FOUND/);
    await pool.purge('ann');
    expect(textOf(await turn('ann', 'read_mcp_result', page))).toMatch(/^NOT_FOUND/);
  });

  test.each(['up', 'down'])("goes with another replica's purge, while this one's link is %s", async (state) => {
    const store = new MemoryStore();
    const link = linkTo(store);
    const server = toolServer([{ name: 'get', answer: () => ({ content: [text(long)] }) }]);
    const pool = testPool({ store: link, servers: () => ({ s: server.config }) });
    const closed = await pool.get('ann');
    const page = nextPage(await call(closed, 'get'));
    await pool.evict('ann');
    link.setState(state);
    await testPool({ store }).purge('ann');

    const read = async (manager) =>
      textOf(await call(manager, 'read_mcp_result', page).catch(({ message }) => ({ content: [text(message)] })));
    expect(await read(closed)).not.toContain('xend');
    link.setState('up');
    expect(await pool.use('ann', read)).toMatch(/^NOT_FOUND/);
    expect(nextPage(await pool.use('ann', (manager) => call(manager, 'get')))).toEqual(page);
    expect(await pool.use('ann', read)).toContain('xend');
  });
});
