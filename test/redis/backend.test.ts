import { expect, test } from 'vitest';
import { startMcpServer } from '../remote/servers.js';
import { textOf } from '../support/index.js';
import { startBackend } from './backend.js';

const SLOW = 180_000;
const hasNotes = ({ body }) => body.some(({ server }) => server === 'notes');

test(
  'a login, an approval and a question each start on one replica and end on the other; a purge ends all',
  async () => {
    const { as, remote, replicas, scan } = await startBackend();
    const [ann, bob] = [as('ann@example.com'), as('bob')];
    await ann.sendToBoth('GET', '/tools');
    await bob.send('GET', (await bob.beginLogin()).callback);

    const login = await ann.beginLogin();
    expect((await bob.send('GET', login.callback)).status).toBe(401);
    const completed = await ann.sendAvoiding(login.replica, 'GET', login.callback);
    expect([completed.status, completed.replica === login.replica]).toEqual([303, false]);
    expect((await ann.send('GET', login.callback)).status).toBe(401);
    await expect.poll(async () => (await ann.sendToBoth('GET', '/tools')).map(hasNotes)).toEqual([true, true]);

    /** Makes a call on replica 0, and gives the path of its approval. */
    async function deferOnFirst(tool, args) {
      const { status, replica, body } = await ann.sendAvoiding('1', 'POST', `/tools/${tool}`, args);
      expect([status, replica, body.code]).toEqual([202, '0', 'APPROVAL_REQUIRED']);
      return `/approvals/${body.deferredCallId}`;
    }
    const echo = await deferOnFirst('notes__echo', { text: 'approved' });
    expect((await bob.sendToBoth('GET', '/approvals')).map(({ body }) => body)).toEqual([[], []]);
    expect((await bob.send('POST', echo, { answer: 'once' })).status).toBe(404);
    const approved = await ann.sendAvoiding('0', 'POST', echo, { answer: 'always' });
    expect([approved.status, approved.replica]).toEqual([204, '1']);
    const results = await ann.sendToBoth('POST', `${echo}/run`);
    expect([results.map(({ body }) => textOf(body)), remote.calls().length]).toEqual([['approved', 'approved'], 1]);
    expect(textOf((await ann.send('POST', '/tools/notes__echo', { text: 'always' })).body)).toBe('always');

    const asking = await deferOnFirst('trigger-elicitation-request', {});
    await ann.sendAvoiding('1', 'POST', asking, { answer: 'once' });
    const { id } = await ann.waitingIn('/questions');
    const answered = await ann.sendAvoiding('0', 'POST', `/questions/${id}`, {
      action: 'accept',
      content: { name: 'Answered' },
    });
    expect([answered.status, answered.replica]).toEqual([204, '1']);
    expect(textOf((await ann.send('POST', `${asking}/run`)).body)).toContain('Answered');

    const tokens = [...remote.auth.accessTokens.keys(), ...remote.auth.refreshTokens.keys()];
    const everything = (await scan()).join('\n') + replicas.map(({ output }) => output).join('');
    expect([tokens.length, tokens.filter((token) => everything.includes(token))]).toEqual([4, []]);
    expect(replicas[1].output).toContain(
      '{"tenant":"ann@example.com","server":"notes","toolName":"notes__echo","outcome":"ok"}',
    );

    const waiting = await deferOnFirst('get-sum', { a: 1, b: 2 });
    const running = await deferOnFirst('trigger-long-running-operation', { duration: 120, steps: 600 });
    await ann.sendAvoiding('1', 'POST', running, { answer: 'once' });
    expect((await ann.sendAvoiding('0', 'DELETE', '/account')).status).toBe(204);
    expect((await scan()).filter((line) => !/^\S*(bob|record:(catalogue|names|tenant-purged)\/)/.test(line))).toEqual(
      [],
    );
    expect((await ann.send('POST', waiting, { answer: 'once' })).status).toBe(404);
    expect([...remote.auth.refreshTokens.values()]).toEqual([remote.auth.logins[0]]);
    expect((await bob.sendToBoth('GET', '/tools')).map(hasNotes)).toEqual([true, true]);
    expect((await ann.sendToBoth('GET', '/tools')).map(hasNotes)).toEqual([false, false]);
  },
  SLOW,
);

test(
  'the replicas share the rate limit, guard what users add, and leave a waiting call but no question when they stop',
  async () => {
    const { as, replicas, scan } = await startBackend({ env: { REQUESTS_PER_MINUTE: '3' } });
    const [ann, bob, untrusted] = [as('ann'), as('bob'), await startMcpServer()];
    const statuses = [];
    for (const user of [ann, ann, ann, ann, bob])
      statuses.push((await user.send('POST', '/tools/echo', { message: 'hi' })).status);
    expect(statuses).toEqual([200, 200, 200, 429, 200]);
    // An approved call that the limit refuses can be run later.
    const limited = `/approvals/${(await ann.send('POST', '/tools/get-sum', { a: 1, b: 2 })).body.deferredCallId}`;
    await ann.send('POST', limited, { answer: 'once' });
    expect((await ann.send('POST', `${limited}/run`)).status).toBe(429);
    expect((await ann.send('GET', limited)).body.state).toBe('approved');

    await ann.send('PUT', '/servers/internal', { url: untrusted.url });
    const refusals = async () =>
      (await ann.sendToBoth('POST', '/servers/internal/login')).map(({ body }) => body.error);
    await expect.poll(refusals).toEqual([0, 1].map(() => expect.stringContaining('The guard does not allow')));
    expect(untrusted.requests).toEqual([]);

    const defer = async (tool, args) =>
      `/approvals/${(await bob.send('POST', `/tools/${tool}`, args)).body.deferredCallId}`;
    await bob.send('POST', await defer('trigger-elicitation-request', {}), { answer: 'once' });
    await bob.waitingIn('/questions');
    const waiting = await defer('get-sum', { a: 1, b: 2 });
    await Promise.all(replicas.map((replica) => replica.kill('SIGTERM')));
    expect((await scan()).filter((line) => /pending-|pool-manager/.test(line))).toEqual([]);
    await replicas[0].start();
    expect((await bob.send('POST', waiting, { answer: 'once' })).status).toBe(204);
    expect(textOf((await bob.send('POST', `${waiting}/run`)).body)).toContain('is 3');
    expect((await ann.send('DELETE', '/servers/internal')).status).toBe(204);
  },
  SLOW,
);
