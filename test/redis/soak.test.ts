import { createHash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { isCall, startMcpServer } from '../remote/servers.js';
import { textOf } from '../support/index.js';
import { startBackend } from './backend.js';

const SEED = process.env.SOAK_SEED ?? '1';
const ROUNDS = Number(process.env.SOAK_ROUNDS ?? 1);
const USERS = ['u0', 'u1', 'u2', 'u3'];
const FAULTS = ['redis', 'replica'].flatMap((victim) => ['refresh', 'approval'].map((moment) => ({ victim, moment })));
/** How near to a kill the issuer's answer must be to count as having gone to that replica. */
const KILL_WINDOW_MS = 1000;

/** A number below `bound` that the seed and the label decide, whatever the order in which it is asked for. */
const choose = (label, bound) => createHash('sha256').update(`${SEED} ${label}`).digest().readUInt32BE() % bound;

test(
  `calls and logins survive kills of replicas and Redis (seed ${SEED})`,
  async () => {
    /** The user of each login, the access tokens that reached the server, and what it ran. */
    const [owners, presented, ran] = [new Map(), new Set(), []];
    const start = (refuses) =>
      startMcpServer((request, response) => {
        const token = request.headers.authorization?.slice(7);
        presented.add(token);
        if (refuses(request, response)) return true;
        if (isCall(request))
          ran.push({ text: request.message.params.arguments.text, user: owners.get(auth.accessTokens.get(token)) });
        return false;
      });
    const { as, redis, remote, replicas } = await startBackend({
      env: { REQUESTS_PER_MINUTE: '100000' },
      remoteOptions: { start },
    });
    const { auth } = remote;
    const [allowed, crossings, refreshes, kills, lost] = [new Set(), [], [], [], []];
    const approved: { user: string; text: string; path: string }[] = [];
    const onMoment = { refresh: () => {}, approval: () => {} };
    auth.intercept = async ({ url, body }) => {
      const terms = url === '/token' && auth.refreshTokens.get(new URLSearchParams(body).get('refresh_token'));
      if (!terms) return;
      onMoment.refresh();
      await sleep(choose(`issuer ${refreshes.length}`, 40));
      refreshes.push({ user: owners.get(terms), at: performance.now() });
    };
    const tokensOf = (user) =>
      [...auth.accessTokens].filter(([, terms]) => owners.get(terms) === user).map(([token]) => token);
    const expire = (user) => tokensOf(user).forEach((token) => auth.accessTokens.delete(token));
    /** For each user, the last access token that was issued. */
    const newest = new Map();
    const remember = auth.accessTokens.set.bind(auth.accessTokens);
    auth.accessTokens.set = (token, terms) => (newest.set(owners.get(terms), token), remember(token, terms));

    async function logIn(user) {
      const { callback } = await as(user).beginLogin();
      owners.set(auth.logins.at(-1), user);
      expect((await as(user).send('GET', callback)).status).toBe(303);
      await as(user).sendToBoth('GET', '/tools');
    }

    /** One call, which is answered twice at once. A failure to reach a replica is part of the soak. */
    async function callAndAnswer(user, text, answer, patienceMs = 30_000) {
      const sendAs = (sender, method, path, body?, timeoutMs = 30_000) =>
        as(sender)
          .send(method, path, body, AbortSignal.timeout(timeoutMs))
          .catch(() => undefined);
      const deferral = await sendAs(user, 'POST', '/tools/notes__echo', { text });
      if (deferral?.status !== 202) return deferral;
      const path = `/approvals/${deferral.body.deferredCallId}`;
      const listed = await sendAs(user, 'GET', '/approvals');
      if (listed?.status === 200) crossings.push(...listed.body.filter(({ args }) => !args.text.startsWith(user)));
      if ((await sendAs('outsider', 'POST', path, { answer: 'once' }))?.status === 204) crossings.push(text);
      if (answer === 'once') allowed.add(text);
      onMoment.approval();
      const answers = await Promise.all([1, 2].map(() => sendAs(user, 'POST', path, { answer })));
      if (answer === 'once' && answers.some((sent) => sent?.status === 204)) approved.push({ user, text, path });
      // A run whose replica has died is known as such only later, and the other calls go on meanwhile.
      const result = await sendAs(user, 'POST', `${path}/run`, undefined, patienceMs);
      if (result?.status === 200 && textOf(result.body) !== text) crossings.push(text);
      return result;
    }

    async function keepCalling(user, round, signal) {
      for (let turn = 0; !signal.aborted; turn++) {
        const label = `${user}-${round}-${turn}`;
        if (choose(`expire ${label}`, 2) === 0) expire(user);
        await callAndAnswer(user, label, choose(`answer ${label}`, 4) === 0 ? 'no' : 'once', 3000);
        await sleep(choose(`pause ${label}`, 200));
      }
    }

    async function killInTurn(round) {
      const faults = FAULTS.map((fault, index) => ({ ...fault, place: choose(`order ${round} ${index}`, 1000) }));
      for (const { victim, moment, place } of faults.sort((a, b) => a.place - b.place)) {
        const before = ran.length;
        await expect.poll(() => ran.length, { timeout: 60_000 }).toBeGreaterThan(before + 5);
        await new Promise<void>((resolve) => (onMoment[moment] = resolve));
        await sleep(place % 30);
        const target = victim === 'redis' ? redis : replicas[place % 2];
        if (victim === 'replica') kills.push(performance.now());
        await target.kill();
        await sleep(200 + place);
        await target.start();
      }
    }

    /** A replica saves a token and then uses it, so one that was never used went to a replica that died first. */
    function diedBeforeSave(user) {
      const { at } = refreshes.findLast((refresh) => refresh.user === user);
      return !presented.has(newest.get(user)) && kills.some((killedAt) => Math.abs(killedAt - at) < KILL_WINDOW_MS);
    }

    for (const user of USERS) await logIn(user);
    for (let round = 0; round < ROUNDS; round++) {
      const stop = new AbortController();
      await Promise.all([
        killInTurn(round).finally(() => stop.abort()),
        ...USERS.map((user) => keepCalling(user, round, stop.signal)),
      ]);
      // Long enough for the stores to reconnect, and to be given the tokens of an outage.
      await sleep(3000);
      for (const user of USERS) {
        expire(user);
        const last = await callAndAnswer(user, `${user}-${round}-last`, 'once');
        if (last?.status === 200) continue;
        lost.push({ user, error: last?.body, diedBeforeSave: diedBeforeSave(user) });
        await logIn(user);
      }
    }
    // An approved call has run, can still be run, or says that its outcome is unknown.
    const outcomes = [];
    for (const { user, text, path } of approved) {
      const { status, body } = await as(user).send('POST', `${path}/run`);
      const hasRun = ran.some((call) => call.text === text);
      outcomes.push(status === 200 && hasRun && textOf(body) === text ? 'ran' : body.code);
    }
    expect(outcomes.filter((outcome) => !['ran', 'OUTCOME_UNKNOWN'].includes(outcome))).toEqual([]);
    console.log(
      `${ran.length} calls ran, ${refreshes.length} refreshes, ${ROUNDS * FAULTS.length} kills, ${lost.length} logins lost`,
    );
    expect(lost.filter((login) => !login.diedBeforeSave)).toEqual([]);
    expect(ran.filter(({ text, user }) => !allowed.has(text) || !text.startsWith(user))).toEqual([]);
    expect([new Set(ran.map(({ text }) => text)).size, crossings]).toEqual([ran.length, []]);
  },
  300_000 * ROUNDS,
);
