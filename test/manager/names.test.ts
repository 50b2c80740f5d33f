import { describe, expect, it } from 'vitest';
import { pass, useFakeTime } from '../support/fake-time.js';
import { recordingLogger, textOf } from '../support/index.js';
import { collect, testManager } from '../support/manager.js';
import { startPuppet } from '../support/puppet.js';

const pair = async (tools = ['echo']) => [
  await startPuppet({ label: 'a', tools }),
  await startPuppet({ label: 'b', tools }),
];
const owners = async (manager) =>
  Object.fromEntries(Object.values(await manager.getAllTools()).map(({ name, server }) => [name, server]));

describe('a contested name', () => {
  it('stays with the first server registered, however slow it is', async () => {
    useFakeTime();
    const [a, b] = await pair();
    const { logger, warnings } = recordingLogger();
    const manager = testManager({ logger });
    const changes = collect(manager.toolChanges$);
    const release = a.hold();
    const starting = Promise.all([manager.connectServer('a', a.config()), manager.connectServer('b', b.config())]);
    await pass(29_000);
    release();
    await starting;

    expect(await owners(manager)).toEqual({ echo: 'a', b__echo: 'b' });
    expect(changes.map(({ server }) => server)).toEqual(['a', 'b']);
    expect(textOf(await manager.executeTool('b__echo'))).toBe('b:echo');
    expect(manager.toolsRemapping).toEqual(new Map([['echo', ['b__echo']]]));
    expect(manager.reversedRemappings).toEqual(new Map([['b__echo', 'echo']]));
    await manager.reinitializeAll();
    expect(warnings()).toEqual([expect.stringContaining('"b__echo"')]);
  });

  it('is not taken by a call that names the later server', async () => {
    const [a, b] = await pair();
    const manager = testManager();
    const release = a.hold();
    const starting = manager.initializeFromConfig({ a: a.config(), b: b.config() });
    expect(textOf(await manager.executeTool('echo', {}, { server: 'b' }))).toBe('b:echo');
    release();
    await starting;
    expect(await owners(manager)).toEqual({ echo: 'a', b__echo: 'b' });
  });

  it('goes to the later server if it is needed while the first stays silent', async () => {
    const [a, b] = await pair();
    const manager = testManager();
    const release = a.hold();
    const starting = manager.initializeFromConfig({ a: a.config(), b: b.config() });
    expect(textOf(await manager.executeTool('echo'))).toBe('b:echo');
    release();
    await starting;
    expect(await owners(manager)).toEqual({ a__echo: 'a', echo: 'b' });
  });

  it('is lost by a server that joins after waitMs', async () => {
    const [a, b] = await pair();
    const manager = testManager();
    const release = a.hold();
    await manager.initializeFromConfig({ a: a.config(), b: b.config() }, 'lenient', { waitMs: 50 });
    await expect.poll(() => owners(manager)).toEqual({ echo: 'b' });
    release();
    await expect.poll(() => owners(manager)).toEqual({ a__echo: 'a', echo: 'b' });
  });

  it('is kept for its owner while the owner does not list it, and freed when the owner is removed', async () => {
    const [a, b] = await pair();
    const manager = testManager();
    await manager.connectServer('a', a.config());
    a.announceTools([]);
    await expect.poll(() => owners(manager)).toEqual({});
    await manager.connectServer('b', b.config());
    expect(await owners(manager)).toEqual({ b__echo: 'b' });

    await manager.removeClient('a');
    await manager.connectServer('c', b.config());
    expect(await owners(manager)).toEqual({ b__echo: 'b', echo: 'c' });
  });

  it('is settled for prompts in the same way, and their spelling is left alone', async () => {
    const prompts = [{ name: 'code review' }];
    const [a, b] = [await startPuppet({ label: 'a', prompts }), await startPuppet({ label: 'b', prompts })];
    const manager = testManager();
    await manager.initializeFromConfig({ a: a.config(), b: b.config() });
    expect(await manager.listAllPrompts()).toEqual(['code review', 'b__code review']);
    expect((await manager.getPrompt('b__code review')).messages[0].content.text).toBe('b:code review');
    expect(manager.getPromptClient('b__code review').name).toBe('b');
    await expect(manager.getPrompt('code reviw')).rejects.toMatchObject({
      code: 'NOT_FOUND',
      message: expect.stringContaining('Did you mean "code review"'),
    });
  });
});

describe('exposed names', () => {
  const odd = ['a.b', 'a_b', 'a/b', '天气', '时间', '9lives', '_', '__proto__', 'x'.repeat(70), `${'x'.repeat(70)}y`];

  it('are safe, reach the right tool, and do not depend on the order of the list', async () => {
    const namesOf = async (tools) => {
      const manager = testManager();
      await manager.connectServer('s', (await startPuppet({ tools })).config());
      const registered = Object.values(await manager.getAllTools());
      for (const { name, originalName } of registered) {
        expect(name).toMatch(/^[a-zA-Z][a-zA-Z0-9_-]{0,63}$/);
        expect(textOf(await manager.executeTool(name))).toBe(`puppet:${originalName}`);
      }
      return new Map(registered.map(({ originalName, name }) => [originalName, name]));
    };
    const names = await namesOf(odd);
    expect(names.size).toBe(odd.length);
    expect(names.get('a_b')).toBe('a_b');
    expect(await namesOf(odd.toReversed())).toEqual(names);
  });

  it('are routed by table, though a tool is called like a remapped one', async () => {
    const a = await startPuppet({ label: 'a', tools: ['echo', 'b__echo'] });
    const b = await startPuppet({ label: 'b' });
    const manager = testManager();
    await manager.initializeFromConfig({ a: a.config(), b: b.config() });
    expect(textOf(await manager.executeTool('b__echo'))).toBe('a:b__echo');
    expect(textOf(await manager.executeTool(manager.toolsRemapping.get('echo')[0]))).toBe('b:echo');
  });

  it('are published at once when they are qualified, however slow an earlier server is', async () => {
    const [a, b] = await pair();
    const manager = testManager({ naming: 'qualified' });
    const changes = collect(manager.toolChanges$);
    a.hold();
    manager.initializeFromConfig({ a: a.config(), b: b.config() }).catch(() => {});
    await expect.poll(() => changes).toMatchObject([{ added: [{ name: 'b__echo' }] }]);
  });

  it.each([
    ['qualified', ['a__echo', 'b__echo']],
    [({ server, name, taken }) => (taken ? `${name}.of.${server}` : name), ['echo', 'echo_of_b']],
    [() => 'same', ['same', expect.stringMatching(/^same_[0-9a-f]{8}$/)]],
    [() => JSON.parse('{'), ['echo', 'b__echo']],
  ])('follow the naming option %#', async (naming, expected) => {
    const [a, b] = await pair();
    const manager = testManager({ naming });
    await manager.initializeFromConfig({ a: a.config(), b: b.config() });
    expect(Object.keys(await manager.getAllTools())).toEqual(expected);
  });
});

it('replays the tools of a server that connected behind a silent one', async () => {
  const [a, b] = await pair();
  a.hold();
  const manager = testManager();
  manager.connectServer('a', a.config()).catch(() => {});
  await manager.connectServer('b', b.config());
  expect(collect(manager.tools$)).toEqual([[expect.objectContaining({ name: 'echo', server: 'b' })]]);
});
