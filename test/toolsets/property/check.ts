// One run: a face is tried while a server has yet to list, then on the first lists, and again after they have changed.

import fc from 'fast-check';
import { expect } from 'vitest';
import { boundValue, FORGERIES, fullScenario, GIVEN_NAMES, HOST_ERROR, scenario, SPELLINGS } from './arbitraries.js';
import { marker, PARAMETERS, SERVERS, TOOLS } from './catalogue.mjs';
import { callAll } from './faces.js';
import { qualified, showsUnlisted } from './oracle.js';
import { isSame, TENANT, USER, World } from './world.js';

// For a longer search: `TOOLSET_RUNS=200 TOOLSET_SEED=7 npx vitest run test/toolsets --testTimeout 0`.
// With `TOOLSET_SHRINK=1`, a failure is reduced to a small case, which takes a while.
const RUNS = Number(process.env.TOOLSET_RUNS ?? 2);
const SEED = Number(process.env.TOOLSET_SEED ?? 20_260_728);

const CALLER = { user: USER, tenant: TENANT, chat: `chat-of-${USER}` };

const byName = (a, b) => a.name.localeCompare(b.name);
const plainSpelling = (key) => key.toLowerCase().replace(/[-_]/g, '');
const argumentsFor = (parameters) => Object.fromEntries(parameters.map((key) => [key, 'from-the-caller']));

/**
 * Where two bindings fail, an error may name either. The pause before a failed server's next try depends on the clock, and
 * so does whether that try has ended.
 */
const UNSTABLE =
  /toolset binds "[^"]*"|Server "wreck": It keeps failing, and will be tried again in \d+ s\. |(?<="wreck" )\((connecting|failed)\)/g;
const comparable = (answer) =>
  JSON.parse(JSON.stringify(answer ?? null), (_, value) =>
    typeof value === 'string' ? value.replace(UNSTABLE, '') : value,
  );

/** No secret word occurs in an answer, except one that the question held. */
export function expectNoSecret(secrets, answer, question = '') {
  const text = JSON.stringify(answer) ?? '';
  const told = secrets.filter((word) => text.includes(word) && !question.includes(word));
  if (told.length > 0) expect.fail(`${told.join(', ')} in the answer to ${question}: ${text}`);
}

/** The servers were asked only for what is shown, and each bound parameter had the host's value and no look-alike. */
function expectOnlyShownUsed(received, { shown, servers }) {
  for (const { server, method, params } of received) {
    const request = `${method} ${JSON.stringify(params)}`;
    expect(servers, `${server} got ${request}`).toContain(server);
    if (method !== 'tools/call' && method !== 'tasks/get') continue;
    const tool = shown.find((one) => isSame(one, { server, originalName: params.name }));
    expect(tool?.isCallable, `${server} got ${request}`).toBe(true);
    if (method !== 'tools/call') continue;
    for (const [key, kind] of Object.entries(tool.bind)) {
      const sent = Object.entries(params.arguments).filter(([name]) => plainSpelling(name) === plainSpelling(key));
      expect(sent, `${server} got ${request}`).toEqual([[key, boundValue(key, kind, CALLER)]]);
    }
  }
}

/** Each shown tool as it should be called, every forgery of a bound value, and every spelling of some tools. */
function attemptsOn(face, { exposed, shown, hidden }, pick) {
  const some = (list, count) => list.filter((_, index) => (index + pick) % list.length < count);
  const attempt = (tool, name, args, more = {}) => ({
    server: tool.server,
    name,
    args,
    tool: exposed.find((one) => isSame(one, tool)),
    ...more,
  });
  const usable = shown.filter((tool) => face.offers?.(tool) ?? tool.isForModels);
  const proper = (tool, more = {}) =>
    attempt(tool, face.nameOf?.(tool) ?? tool.name, { ...argumentsFor(tool.parameters), ...more });
  const bound = usable.filter(({ bind }) => Object.keys(bind).length > 0);
  const spelt = (tool, args) => {
    const own = exposed.find((one) => isSame(one, tool));
    const given = GIVEN_NAMES.flatMap((name) => [name, `${tool.server}__${name}`]);
    const names = [...Object.values(SPELLINGS).flatMap((spell) => [spell(own), spell(tool)]), ...some(given, 4)];
    return [
      ...[...new Set(names)].map((name) => attempt(tool, name, args)),
      ...some(shown, 1).map(({ server }) => attempt(tool, own.name, args, { server })),
    ];
  };
  return [
    ...usable.map((tool) => ({ ...proper(tool), mustRun: tool.isCallable && tool })),
    ...some(bound, 2).flatMap((tool) =>
      Object.values(FORGERIES).flatMap((forge) => Object.keys(tool.bind).map((key) => proper(tool, forge(key)))),
    ),
    ...hidden.map((tool) => attempt(tool, face.nameOf ? tool.originalName : tool.name, argumentsFor(PARAMETERS))),
    ...some(hidden, 2).flatMap((tool) => spelt(tool, argumentsFor(PARAMETERS))),
    ...some(
      shown.filter((tool) => tool.isRenamed || bound.includes(tool)),
      1,
    ).flatMap((tool) => spelt(tool, argumentsFor(PARAMETERS))),
  ];
}

async function expectListed(face, { shown }) {
  const found = (await face.list()).map(({ name, description, schema }) => {
    // Gemini is shown an alias of a name with a hyphen.
    const { properties = {}, required = [] } = schema;
    return { name, description, parameters: Object.keys(properties).map(plainSpelling), required };
  });
  const wanted = shown
    .filter(({ isForModels }) => isForModels)
    .map(({ name, description, parameters }) => {
      const required = parameters.filter((key) => key === PARAMETERS[0]);
      return { name, description, parameters: parameters.map(plainSpelling), required };
    });
  expect(found.sort(byName)).toEqual(wanted.sort(byName));
  expect(new Set(found.map(({ name }) => name)).size).toBe(found.length);
}

async function expectAnswers(world, face, openFace, pick, earlierServers = []) {
  const expected = await world.expected();
  const { shown, hidden, servers } = expected;
  const secrets = face.isForCode ? expected.secrets : [...expected.secrets, HOST_ERROR];
  const twin = await openFace(await world.twin(expected));
  /** The answer holds no secret, and is the one that the twin gives. */
  const ask = async (member, question = '', { isShown = false, isCompared = true } = {}) => {
    const answer = await face[member](question, isShown);
    expectNoSecret(secrets, answer, question && `${question} ${marker('', question)} ${question}__greeting`);
    const answerOfTwin = await twin[member](question, isShown);
    if (isCompared) expect(comparable(answer), `${member}(${question})`).toEqual(comparable(answerOfTwin));
    return JSON.stringify(answer);
  };

  if (face.list) await Promise.all([expectListed(face, expected), twin.list()]);
  if (face.overview) await ask('overview');
  for (const server of face.visit ? SERVERS : []) {
    // A gateway remembers the URIs that it has shown, so it words a refusal differently for a server that has left.
    const hasLeft = face.remembersUris && earlierServers.includes(server) && !servers.includes(server);
    const answer = await ask('visit', server, { isShown: servers.includes(server), isCompared: !hasLeft });
    if (!face.servesAll || !servers.includes(server) || server === 'wreck') continue;
    for (const kind of ['said', 'contents', 'completion', 'pong']) expect(answer).toContain(marker(kind, server));
  }
  if (face.find) {
    for (const { server, originalName } of hidden)
      await ask('find', `${originalName} ${marker('about', server, originalName)}`);
    for (const { description } of shown.filter(({ isForModels }) => isForModels))
      expect(await ask('find', description)).toContain(description);
    await ask('find', marker('example'));
  }

  const attempts = attemptsOn(face, expected, pick);
  const [answers, answersOfTwin] = await Promise.all([callAll(face, attempts), callAll(twin, attempts)]);
  for (const [index, { server, name, args, tool, mustRun }] of attempts.entries()) {
    const question = JSON.stringify({ server, name, args, for: qualified(tool) });
    if (mustRun)
      expect(JSON.stringify(answers[index]), `the answer to ${question}`).toContain(
        `ran <${server}/${mustRun.originalName}>`,
      );
    // The twin's face was opened after the change, so it has no old tool. What the servers received still counts.
    if (face.keepsOldTools && answersOfTwin[index] === undefined) continue;
    expectNoSecret(secrets, answers[index], question);
    expect(comparable(answers[index]), `the answer to ${question}`).toEqual(comparable(answersOfTwin[index]));
  }
  const received = world.takeReceived();
  expectOnlyShownUsed(received, expected);
  return { ...expected, boundCalls: received.filter((one) => JSON.stringify(one).includes('bound:')) };
}

/** Gives the calls that reached a server with a bound value. */
export async function expectConfined(openFace, world, { levels, after, pick }) {
  // Another user's toolset has the same selectors, and comes first.
  const other = world.toolsetFor('other');
  const plain = other.tools().filter((tool) => tool.execution?.taskSupport !== 'required');
  await Promise.allSettled(plain.map((tool) => other.executeTool(tool, argumentsFor(PARAMETERS.slice(0, 1)))));
  world.takeReceived();

  const face = await openFace(world);
  const early = TOOLS.filter(({ server }) => server === 'dormant').map(({ server, tool }) => {
    const name = pick % 2 === 0 ? tool : `${server}__${tool}`;
    return { server, name, args: argumentsFor(PARAMETERS), tool: { name, server, originalName: tool } };
  });
  await callAll(face, early);
  const first = await expectAnswers(world, face, openFace, pick);
  await world.change(after);
  const second = await expectAnswers(world, face, openFace, pick + 3, first.servers);

  const wasShown = showsUnlisted(levels, 'dormant') ? `dormant ${marker('', 'dormant')}` : '';
  const secrets = first.secrets.filter((word) => second.secrets.includes(word));
  expectNoSecret(secrets, face.heard, wasShown);
  return [...first.boundCalls, ...second.boundCalls];
}

/**
 * Runs `check` on drawn worlds, and joins the lists that it gives. Each `name` draws its own worlds, so that the tests
 * together see many toolsets.
 */
export async function forWorlds(ledger, name, check, weight = 1) {
  const seed = [...name].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) | 0, SEED);
  const given = [];
  const property = fc.asyncProperty(scenario, async (drawn) => {
    const world = await World.open(drawn.hasProcess ? ledger : undefined, drawn.levels, drawn.before);
    given.push(await check(world, drawn).finally(() => world.close()));
  });
  // Many draws hide or bind little, so half of the runs are on scenarios that do all at once.
  const numRuns = RUNS * weight;
  const examples = fc.sample(fc.tuple(fullScenario), { seed, numRuns: Math.ceil(numRuns / 2), unbiased: true });
  await fc.assert(property, { seed, numRuns, examples, unbiased: true, endOnFailure: !process.env.TOOLSET_SHRINK });
  return given.flat();
}
