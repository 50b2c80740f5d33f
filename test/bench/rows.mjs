// What is measured, and against which targets.
//
// A job runs one work of worker.mjs for some clients, and `shows` titles its figures. A target's `value` is taken in
// each round from that round's figures, `of(job, client)`, and its median is judged. One with no bound is only shown.

import { CLIENTS } from './clients.mjs';

const ALL = Object.keys(CLIENTS);

const IN_FLIGHT = { one: '1 in flight', many: '64 in flight' };

function callsJob(title, options, clients) {
  const shows = Object.entries(IN_FLIGHT).map(([figure, label]) => [figure, `${title}, ${label} (calls/s)`]);
  return { work: 'calls', options, clients, shows: Object.fromEntries(shows) };
}

/** `least` has, for each peer, the least ratio of our rate to its own with one call in flight and with 64, if any. */
function callsRow(title, options, clients, least) {
  return {
    jobs: { calls: callsJob(title, options, clients) },
    targets: Object.entries(least).flatMap(([peer, bounds]) =>
      Object.entries(bounds).map(([figure, atLeast]) => ({
        title: `${title}, ${IN_FLIGHT[figure]}: our rate ÷ ${CLIENTS[peer].title}'s`,
        value: (of) => of('calls', 'ours')[figure] / of('calls', peer)[figure],
        atLeast,
      })),
    ),
  };
}

const echo = (transport) => ({ transport, tool: 'echo' });
const ticket = (transport, more) => ({ transport, tool: 'ticket', ...more });
const STATELESS = { isStateless: true };

const BLOCKED_BY = { connect: 'connecting', list: 'listing again', search: 'the first search' };
const FLEETS = { single: { count: 1, title: '1 server' }, several: { count: 20, title: '20 servers' } };
const blockTitle = (fleet, work) => `Longest block, 10,000 tools on ${fleet.title}: ${work} (ms)`;

/** Its figures are shown beside their targets. */
const blocksJob = (fleet) => ({
  work: 'blocks',
  options: { count: fleet.count, tools: 10_000 },
  clients: ['ours'],
  shows: {},
});

const timeJob = (work, options, clients, title) => ({ work, options, clients, shows: { ms: `${title} (ms)` } });

const scaleJob = (count, title) => ({
  work: 'scale',
  options: { count },
  clients: ['ours'],
  shows: { ms: `${title}: time (ms)`, megabytes: `${title}: memory held (MB)` },
});

export const ROWS = {
  stdio: callsRow('echo, stdio', echo('stdio'), ALL, {
    sdk1: { one: 0.85, many: 0.85 },
    langchain: { many: 2.5 },
    bare: { one: undefined, many: undefined },
  }),
  'http-json': callsRow('echo, HTTP with JSON replies', echo('json'), ALL, { sdk1: { one: 1.5, many: 1.5 } }),
  'http-sse': callsRow('echo, HTTP with streamed replies', echo('sse'), ALL, { sdk1: { one: 1, many: 1 } }),
  'ticket-stdio': callsRow('ticket, stdio', ticket('stdio'), ['ours', 'sdk1', 'sdk2', 'bare'], {
    sdk1: { one: 1.2, many: 1.5 },
    bare: { one: 0.75, many: 0.7 },
  }),
  'ticket-http': callsRow('ticket, HTTP', ticket('json'), ['ours', 'sdk1', 'sdk2', 'bare'], {
    bare: { one: 0.7, many: 0.7 },
  }),
  'stateless-stdio': callsRow('ticket, 2026-07-28 stdio', ticket('stdio', STATELESS), ['ours', 'sdk2', 'bare'], {
    sdk2: { one: 1.3, many: 2 },
  }),
  'stateless-http': callsRow('ticket, 2026-07-28 HTTP', ticket('json', STATELESS), ['ours', 'sdk2', 'bare'], {
    sdk2: { one: 2.5, many: 4 },
  }),
  gateway: {
    jobs: {
      direct: callsJob('ticket, stdio, without the gateway', ticket('stdio'), ['sdk1']),
      relayed: callsJob('ticket, stdio, through `patchbay serve`', ticket('stdio', { isBehindGateway: true }), [
        'sdk1',
      ]),
    },
    targets: Object.entries({ one: 0.4, many: 0.55 }).map(([figure, atLeast]) => ({
      title: `SDK 1.x, ${IN_FLIGHT[figure]}: its rate through \`patchbay serve\` ÷ direct`,
      value: (of) => of('relayed', 'sdk1')[figure] / of('direct', 'sdk1')[figure],
      atLeast,
    })),
  },
  toolset: {
    jobs: {
      calls: { ...callsJob('ticket, stdio, through a toolset', ticket('stdio'), ['ours']), work: 'toolsetCalls' },
      made: { work: 'toolsets', options: { tools: 10_000, count: 100_000 }, clients: ['ours'], shows: {} },
    },
    targets: [
      ...Object.entries(IN_FLIGHT).map(([figure, label]) => ({
        title: `ticket, stdio, ${label}: a toolset's rate ÷ its manager's`,
        value: (of) => of('calls', 'ours')[`${figure}Ratio`],
        atLeast: 0.9,
      })),
      { title: 'Making a toolset over 10,000 tools (ms)', value: (of) => of('made', 'ours').ms, atMost: 1 },
      { title: 'The same for the first in a process (ms)', value: (of) => of('made', 'ours').firstMs },
      {
        // The smallest object takes 16 bytes.
        title: 'Heap left by each of 100,000 dropped toolsets (bytes)',
        value: (of) => of('made', 'ours').bytesEach,
        atMost: 4,
      },
    ],
  },
  command: {
    jobs: {
      call: {
        work: 'command',
        clients: ['ours'],
        shows: {
          alone: 'One warm `patchbay call` to server-everything (ms)',
          throughUp: 'The same through `patchbay up` (ms)',
        },
      },
    },
    targets: [
      {
        title: '`patchbay call`: its time through `patchbay up` ÷ without',
        value: (of) => of('call', 'ours').throughUp / of('call', 'ours').alone,
        atMost: 1 / 3,
      },
    ],
  },
  blocks: {
    jobs: Object.fromEntries(Object.entries(FLEETS).map(([job, fleet]) => [job, blocksJob(fleet)])),
    targets: Object.entries(FLEETS).flatMap(([job, fleet]) =>
      Object.entries(BLOCKED_BY).map(([figure, work]) => ({
        title: blockTitle(fleet, work),
        value: (of) => of(job, 'ours')[figure],
        atMost: 50,
      })),
    ),
  },
  large: {
    jobs: {
      small: timeJob('result', { megabytes: 8, samples: 5 }, ALL, 'An 8 MB stdio result'),
      // The others refuse a message over 10 MB.
      big: timeJob('result', { megabytes: 80, samples: 3 }, ['ours', 'bare'], 'An 80 MB stdio result'),
    },
    targets: [
      {
        title: "An 8 MB result: our time ÷ the bare loop's",
        value: (of) => of('small', 'ours').ms / of('small', 'bare').ms,
      },
      {
        title: 'Our time for 80 MB ÷ for 8 MB',
        value: (of) => of('big', 'ours').ms / of('small', 'ours').ms,
        atMost: 15,
      },
    ],
  },
  start: {
    jobs: {
      cold: timeJob('start', { count: 20 }, ALL, '20 servers, from start to listed tools'),
      cached: { ...timeJob('cachedStart', { count: 20 }, ['ours'], 'The same from the cache'), needsPriming: true },
      locked: {
        ...timeJob('lockedStart', { count: 20 }, ['ours'], 'The same from a lock file, with no state'),
        needsPriming: true,
      },
    },
    targets: [
      {
        title: "20 servers: our time ÷ the bare loop's",
        value: (of) => of('cold', 'ours').ms / of('cold', 'bare').ms,
      },
      {
        title: "20 servers: SDK 1.x's time ÷ ours from the cache",
        value: (of) => of('cold', 'sdk1').ms / of('cached', 'ours').ms,
        atLeast: 10,
      },
      {
        title: "20 servers: SDK 1.x's time ÷ ours from a lock file",
        value: (of) => of('cold', 'sdk1').ms / of('locked', 'ours').ms,
        atLeast: 10,
      },
    ],
  },
  scale: {
    jobs: { few: scaleJob(20, '20 servers with 1,000 tools'), many: scaleJob(200, '200 servers with 10,000 tools') },
    targets: [
      {
        title: 'Time for 200 servers ÷ for 20',
        value: (of) => of('many', 'ours').ms / of('few', 'ours').ms,
        atMost: 15,
      },
      {
        title: 'Memory for 200 servers ÷ for 20',
        value: (of) => of('many', 'ours').megabytes / of('few', 'ours').megabytes,
        atMost: 15,
      },
      {
        title: "Other servers' entries rebuilt or indexed again when one of 200 changes",
        value: (of) => of('many', 'ours').rebuilt,
        atMost: 0,
      },
    ],
  },
  import: {
    jobs: {
      load: {
        ...timeJob('import', {}, ['ours', 'sdk1', 'sdk2', 'langchain'], 'Importing, and for ours making a manager'),
        // One process gives one sample.
        processes: 3,
      },
    },
    targets: [
      {
        title: "Import: our time ÷ SDK 1.x's",
        value: (of) => of('load', 'ours').ms / of('load', 'sdk1').ms,
        atMost: 1.5,
      },
    ],
  },
};
