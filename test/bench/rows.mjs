// What is measured, and against which targets.
//
// A job runs one work of worker.mjs for some clients, and `shows` titles its figures. A target's `value` is taken in
// each round from that round's figures, `of(job, client)`, and its median is judged.

import { CLIENTS } from './clients.mjs';

const ALL = Object.keys(CLIENTS);

function callsRow(transport, title, bounds) {
  const shows = { one: `${title}, 1 in flight (calls/s)`, many: `${title}, 64 in flight (calls/s)` };
  return {
    jobs: { calls: { work: 'calls', options: { transport }, clients: ALL, shows } },
    targets: Object.entries(bounds).flatMap(([peer, bound]) =>
      Object.entries(shows).map(([figure, label]) => ({
        title: `${label.replace(' (calls/s)', '')}: our rate ÷ ${CLIENTS[peer].title}'s`,
        value: (of) => of('calls', 'ours')[figure] / of('calls', peer)[figure],
        ...bound,
      })),
    ),
  };
}

const timeJob = (work, options, clients, title) => ({ work, options, clients, shows: { ms: `${title} (ms)` } });

const scaleJob = (count, title) => ({
  work: 'scale',
  options: { count },
  clients: ['ours'],
  shows: { ms: `${title}: time (ms)`, megabytes: `${title}: memory held (MB)` },
});

export const ROWS = {
  stdio: callsRow('stdio', 'stdio', { sdk1: { atLeast: 0.85 }, langchain: { atLeast: 2.5 } }),
  'http-json': callsRow('json', 'HTTP with JSON replies', { sdk1: { atLeast: 1.5 } }),
  'http-sse': callsRow('sse', 'HTTP with streamed replies', { sdk1: { atLeast: 1 } }),
  large: {
    jobs: {
      small: timeJob('result', { megabytes: 8, samples: 5 }, ALL, 'An 8 MB stdio result'),
      // The others refuse a message over 10 MB.
      big: timeJob('result', { megabytes: 80, samples: 3 }, ['ours', 'bare'], 'An 80 MB stdio result'),
    },
    targets: [
      {
        title: "An 8 MB result: SDK 1.x's time ÷ ours",
        value: (of) => of('small', 'sdk1').ms / of('small', 'ours').ms,
        atLeast: 3,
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
    },
    targets: [
      {
        title: "20 servers: SDK 1.x's time ÷ ours",
        value: (of) => of('cold', 'sdk1').ms / of('cold', 'ours').ms,
        atLeast: 1,
      },
      {
        title: "20 servers: SDK 1.x's time ÷ ours from the cache",
        value: (of) => of('cold', 'sdk1').ms / of('cached', 'ours').ms,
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
        atMost: 2.5,
      },
    ],
  },
};
