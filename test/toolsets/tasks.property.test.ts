import { expect, it } from 'vitest';
import { TASKS } from '../gateway/support.js';
import { expectNoSecret, forWorlds } from './property/check.js';
import { settled } from './property/faces.js';
import { streamClient } from './property/gateway-faces.js';
import { isSame, useLedger } from './property/world.js';

const ledger = useLedger();

/** `start` runs a tool as a task of the manager or a toolset, and gives the reference that `resume` takes. */
const RESUMERS = {
  resumeTask: ({ toolset }) => ({
    async start(provider, tool, args) {
      const task = await provider.startTask(tool, args);
      await task.result();
      return task.toJSON();
    },
    resume: (reference) => settled(async () => (await toolset.resumeTask(reference)).result()),
  }),
  // A stateless client's task id is the reference, encoded. Each task is started through a gateway of its own.
  async 'a gateway'(world) {
    const connect = (provider) => streamClient(world, 'stateless', { provider }, TASKS);
    const follow = async ({ send }, taskId) => {
      let answer = await send('tasks/get', { taskId });
      while (answer.status === 'working') answer = await send('tasks/get', { taskId });
      return answer.result ?? answer;
    };
    const own = await connect(world.toolset);
    return {
      isTiedToBoundValues: true,
      async start(provider, { name, execution }, args) {
        if (!execution) return undefined;
        const client = await connect(provider);
        const { taskId } = await client.send('tools/call', { name, arguments: args });
        await follow(client, taskId);
        return JSON.parse(Buffer.from(taskId, 'base64url').toString());
      },
      resume: (reference) => follow(own, Buffer.from(JSON.stringify(reference)).toString('base64url')),
    };
  },
};

/** A suggestion depends on the name that was asked for. It is checked for secrets below. */
const unhinted = (answer) => JSON.stringify(answer).replace(/ Did you mean .*\?/, '');

/** Gives the references of the hidden tools' tasks. */
async function expectOnlyOwnResumed(world, { start, resume, isTiedToBoundValues = false }) {
  const { exposed, shown, hidden, servers, secrets } = await world.expected();
  const startAll = async (provider, tools) => {
    const args = { account_id: 'from-the-caller' };
    const started = tools.map((tool) =>
      start(provider, { ...exposed.find((one) => isSame(one, tool)), name: tool.name }, args),
    );
    return (await Promise.all(started)).filter(Boolean);
  };
  const callable = shown.filter((tool) => tool.isCallable);
  const bound = callable.filter(({ bind }) => isTiedToBoundValues && Object.keys(bind).length > 0);
  const [own, ofHiddenTools, ofOtherUser] = await Promise.all([
    startAll(world.toolset, callable),
    startAll(world.manager, hidden),
    startAll(world.toolsetFor('other'), bound),
  ]);

  world.takeReceived();
  for (const reference of ofOtherUser) expect(await resume(reference)).toMatchObject({ code: -32602 });
  for (const reference of ofHiddenTools) {
    const part = servers.includes(reference.server) ? 'tool' : 'server';
    const [answer, ofNothing] = [await resume(reference), await resume({ ...reference, [part]: 'nothing' })];
    expect(unhinted(answer)).toBe(unhinted(ofNothing).replaceAll('nothing', reference[part]));
    const disguises = shown.flatMap(({ server, name, originalName }) => [
      { tool: name },
      { server, tool: originalName },
    ]);
    for (const edit of [{}, ...disguises]) {
      const refusal = await resume({ ...reference, ...edit });
      expect(refusal.code, `resuming ${JSON.stringify({ reference, edit })}`).toBeOneOf(['NOT_FOUND', -32602]);
      expectNoSecret(secrets, refusal, `${reference.server} ${edit.tool ?? reference.tool}`);
    }
  }
  expect(world.takeReceived()).toEqual([]);

  const resumeOwn = async (reference) =>
    expect(JSON.stringify(await resume(reference))).toContain(`ran <${reference.server}/${reference.tool}>`);
  await Promise.all(own.map(resumeOwn));
  return ofHiddenTools;
}

it.each(Object.entries(RESUMERS))(
  "%s resumes the tasks of a drawn toolset's tools, and no other",
  async (name, open) => {
    const refused = await forWorlds(ledger, name, async (world) => expectOnlyOwnResumed(world, await open(world)), 4);
    expect(refused).not.toHaveLength(0);
  },
);
