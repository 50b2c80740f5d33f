import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { json } from '../oauth/provider.js';
import { answerTo, JSON_TYPE, startMcpServer } from '../remote/servers.js';
import { replicaWith, startBackend } from './backend.js';
import { useBrowser } from './browser.js';

vi.setConfig({ testTimeout: 180_000 });
const profileOn = useBrowser();

const TEXT_SCHEMA = { type: 'object', properties: { text: { type: 'string' } } };
/** The server with OAuth lists its parameter, so that the page's form has a field for it. */
const remoteOptions = {
  start: (refuses) =>
    startMcpServer((request, response) => {
      if (refuses(request, response)) return true;
      const { id, method } = request.message ?? {};
      const result = { tools: [{ name: 'echo', inputSchema: TEXT_SCHEMA }] };
      return method === 'tools/list' && json(response, { jsonrpc: '2.0', id, result });
    }),
};

describe('on two replicas', () => {
  test('the page logs in, approves after a restart, answers, and erases', async () => {
    const { proxy, remote, replicas, scan } = await startBackend({ remoteOptions });
    const tab = await (await profileOn(proxy.origin))('ann@example.com');
    const { page, click, shows } = tab;
    await tab.addServer('notes', remote.url);
    await tab.clickAndLoad('#servers', 'Log in');
    await tab.serverIs('notes', 'Ready');

    const markup = '<img src=x onerror=alert(1)>';
    await tab.call('notes__echo', { text: markup });
    await shows('#inbox', markup);
    await click('#suggestions', 'Refund $24 of order 1001');
    await tab.hasRows('#inbox', 2);
    await page.locator('#say button:enabled').waitFor();
    await Promise.all(replicas.map((replica) => replica.kill('SIGTERM')));
    await shows('#connection', 'Reconnecting');
    await Promise.all(replicas.map((replica) => replica.start()));
    await page.locator('#connection').waitFor({ state: 'hidden' });

    await click('#messages', 'Approve');
    await shows('#messages', 'The refund is on its way.');
    expect(remote.calls()).toEqual([]);
    await click('#inbox', 'Always allow');
    await page.locator('#calls').getByText(markup, { exact: true }).waitFor();
    await shows('#standing', 'echo on notes');
    await click('#standing', 'Revoke');
    await tab.hasRows('#standing', 0);
    await tab.call('notes__echo', { text: 'again' });
    await click('#inbox', 'Deny');
    await shows('#calls', 'Denied by ann@example.com');
    expect([remote.calls().length, await page.locator('img').count()]).toEqual([1, 0]);

    await tab.call('trigger-elicitation-request');
    await click('#inbox', 'Approve');
    await page.locator('#questions [name=name]').fill('Typed in the page');
    await click('#questions', 'Answer');
    await shows('#calls', 'Typed in the page');
    expect(await page.locator('.error').allTextContents()).toEqual([]);

    await tab.clickAndLoad('#user', 'Erase');
    expect((await scan()).filter((line) => line.includes('ann@example.com'))).toEqual([]);
  });

  test('a login that has expired shows on its server, and one that fails is explained', async () => {
    const { proxy, remote } = await startBackend({ remoteOptions });
    const { auth } = remote;
    const tab = await (await profileOn(proxy.origin))('ann');
    await tab.addServer('notes', remote.url);
    await tab.clickAndLoad('#servers', 'Log in');
    await tab.serverIs('notes', 'Ready');
    auth.accessTokens.clear();
    auth.refreshTokens.clear();
    await tab.call('notes__echo', { text: 'after the login' });
    await tab.click('#inbox', 'Approve');
    await tab.serverIs('notes', 'Needs a login');

    auth.alterCallback = (params) => {
      params.delete('code');
      params.set('error', 'access_denied');
      params.set('error_description', '<b>Not today</b>');
    };
    await tab.clickAndLoad('#servers', 'Log in');
    await tab.page.getByRole('heading', { name: 'The login failed' }).waitFor();
    await tab.shows('body', '<b>Not today</b>');

    auth.alterCallback = () => {};
    await tab.page.getByRole('link', { name: 'Go back' }).click();
    await tab.clickAndLoad('#servers', 'Log in');
    await tab.serverIs('notes', 'Ready');
    // The call was approved, and the server refused it unread.
    await tab.click('#inbox', 'Run');
    await tab.page.locator('#calls').getByText('after the login', { exact: true }).waitFor();
    expect(auth.logins).toHaveLength(3);
  });
});

test('a server that is removed and added again needs a new login', async () => {
  const { proxy, remote } = await startBackend({ count: 1 });
  const tab = await (await profileOn(proxy.origin))('ann');
  await tab.addServer('notes', remote.url);
  await tab.clickAndLoad('#servers', 'Log in');
  await tab.serverIs('notes', 'Ready');
  await tab.click('#servers', 'Remove');
  await tab.hasRows('#servers', 2);
  await tab.addServer('notes', remote.url);
  await tab.serverIs('notes', 'Needs a login');
  expect(remote.auth.refreshTokens.size).toBe(0);

  // Giving the name to another address removes the server too.
  await tab.clickAndLoad('#servers', 'Log in');
  await tab.serverIs('notes', 'Ready');
  await tab.addServer('notes', `${remote.url}?other`);
  await expect.poll(() => remote.auth.refreshTokens.size).toBe(0);
});

describe('on one process with no Redis', () => {
  const LONG_ID = '1234567890123456789';
  const TOOLS = [
    { name: 'hold', inputSchema: TEXT_SCHEMA },
    { name: 'find', inputSchema: { type: 'object', properties: { id: { type: 'integer' } } } },
  ];
  /** The calls to `hold` by their text. Each is a function that lets the server answer. */
  const held = new Map();
  const lab = createServer(async (request, response) => {
    if (request.method !== 'POST') return void response.writeHead(405).end();
    const body = await text(request);
    const message = JSON.parse(body);
    const reply = (result) =>
      response.writeHead(200, JSON_TYPE).end(`{"jsonrpc":"2.0","id":${JSON.stringify(message.id)},"result":${result}}`);
    if (message.method === 'tools/list') return reply(JSON.stringify({ tools: TOOLS }));
    if (message.params?.name === 'find')
      return reply(`{"content":[],"structuredContent":{"found":${/"arguments":\{"id":(\d+)/.exec(body)[1]}}}`);
    if (message.params?.name === 'hold') {
      const label = message.params.arguments.text;
      return held.set(label, () => reply(JSON.stringify({ content: [{ type: 'text', text: `Released ${label}` }] })));
    }
    const answer = answerTo(message);
    response.writeHead(answer ? 200 : 202, JSON_TYPE).end(JSON.stringify(answer));
  });
  const release = async (label) => (await vi.waitUntil(() => held.get(label), { timeout: 30_000 }))();
  let [labUrl, replica] = [];
  let users = 0;
  const open = async (options) => (await profileOn(replica.url, options))(`user-${users++}`);

  beforeAll(async () => {
    await once(lab.listen(0, '127.0.0.1'), 'listening');
    labUrl = `http://127.0.0.1:${lab.address().port}`;
    replica = replicaWith({ TRUSTED_ORIGINS: labUrl }, () => {});
    await replica.start();
  });
  afterAll(async () => {
    await replica.kill();
    lab.close().closeAllConnections();
  });

  test('a call that waits, and a slow one, are listed after a reload, and their results arrive', async () => {
    const tab = await open();
    await tab.addServer('lab', labUrl);
    await tab.call('hold', { text: 'deferred' });
    await tab.page.reload();
    await tab.click('#inbox', 'Always allow');
    await tab.shows('#standing', 'hold on lab');
    await tab.call('hold', { text: 'allowed' });
    await tab.page.reload();
    await expect.poll(() => tab.page.locator('#calls .badge').allTextContents()).toEqual(['Running', 'Running']);
    for (const label of ['deferred', 'allowed']) {
      await release(label);
      await tab.shows('#calls', `Released ${label}`);
    }
  });

  test("a user is asked a question while another's call is open, and after it is abandoned", async () => {
    const openTab = await profileOn(replica.url);
    const [ann, bob] = [await openTab('ann'), await openTab('bob')];
    await ann.call('trigger-long-running-operation', { duration: 150, steps: 500 });
    await ann.click('#inbox', 'Approve');
    await ann.page.locator('#calls progress[value]').waitFor();
    const asked = [];
    for (const name of ['While it is open', 'After it is abandoned']) {
      await bob.call('trigger-elicitation-request');
      await bob.click('#inbox', 'Approve');
      await bob.page.locator('#questions [name=name]').fill(name);
      if (!ann.page.isClosed()) asked.push(await ann.page.locator('#questions li').count());
      await bob.click('#questions', 'Answer');
      await bob.shows('#calls', name);
      await ann.page.close();
    }
    expect(asked).toEqual([0]);
  });

  test('Erase acts on the user that its tab shows', async () => {
    const openTab = await profileOn(replica.url);
    const [first, second] = [await openTab('first'), await openTab('first')];
    await second.page.getByLabel('User').fill('second');
    await second.clickAndLoad('#user', 'Switch');
    await first.page.reload();
    await first.call('get-sum', { a: 1, b: 1 });
    await second.call('get-sum', { a: 2, b: 2 });
    await first.clickAndLoad('#user', 'Erase');
    const waitingOf = async (user) => (await fetch(`${replica.url}/approvals`, { headers: { 'x-user': user } })).json();
    expect(first.dialogs).toEqual([expect.stringContaining('of first?')]);
    expect([await waitingOf('first'), await waitingOf('second')]).toMatchObject([[], [{ args: { a: 2 } }]]);
  });

  test('a double click on Approve, or Enter twice, approves one call', async () => {
    const tab = await open();
    const { mouse, keyboard } = tab.page;
    const decisions = [];
    tab.page.on('request', (request) => request.url().includes('/approvals/') && decisions.push(request.url()));
    for (const a of [1, 2, 3]) await tab.call('get-sum', { a, b: 0 });
    await tab.hasRows('#inbox', 3);
    await tab.buttonIn('#inbox', 'Approve').hover();
    const press = async (clickCount) => (await mouse.down({ clickCount }), mouse.up({ clickCount }));
    await press(1);
    await tab.hasRows('#inbox', 2);
    await tab.buttonIn('#inbox', 'Approve').hover();
    await press(2);

    await tab.buttonIn('#inbox', 'Approve').focus();
    await keyboard.press('Enter');
    await tab.hasRows('#inbox', 1);
    await keyboard.press('Enter');
    await tab.call('echo', { message: 'later' });
    await tab.shows('#calls', 'Echo: later');
    await tab.shows('#inbox', 'a: 3');
    expect(decisions).toHaveLength(2);
  });

  test('the page works while seven calls wait, and while they run', async () => {
    const tab = await open();
    const labels = ['a', 'b', 'c', 'd', 'e', 'f', 'g'];
    await tab.addServer('lab', labUrl);
    for (const text of labels) await tab.call('hold', { text });
    await tab.hasRows('#inbox', 7);
    for (let left = 6; left >= 0; left--) {
      await tab.click('#inbox', 'Approve');
      await tab.hasRows('#inbox', left);
    }
    await tab.call('echo', { message: 'still here' });
    await tab.shows('#calls', 'Echo: still here');
    for (const label of labels) await release(label);
    await expect.poll(() => tab.page.locator('#calls').getByText('Released').count()).toBe(7);
  });

  test('an error is beside its field and on the screen, and a cleared default stays empty', async () => {
    const tab = await open({ viewport: { width: 390, height: 700 } });
    const { page } = tab;
    async function expectErrorAt(form, name, text) {
      const error = page.locator(`${form} label:has([name=${name}][aria-invalid]) [role=alert]`);
      expect(await error.textContent()).toContain(text);
      const { y, height } = await error.boundingBox();
      expect([y >= 0, y + height <= 700]).toEqual([true, true]);
    }
    await tab.submit('refund_order', { order: 1001, amount: 0 });
    await expectErrorAt('#tool-form', 'amount', '1');
    await tab.submit('get-sum', { a: 'one' });
    await expectErrorAt('#tool-form', 'a', 'number');
    await expectErrorAt('#tool-form', 'b', 'required');
    await tab.addServer('notes', 'not an address');
    await expectErrorAt('#add-server', 'url', 'http');

    await tab.call('trigger-elicitation-request');
    await tab.click('#inbox', 'Approve');
    const field = (name) => page.locator(`#questions [name=${name}]`);
    await tab.click('#questions', 'Answer');
    await expectErrorAt('#questions', 'name', 'is required');
    await field('name').fill('Ada');
    await field('integer').fill('101');
    await field('firstLine').clear();
    await tab.click('#questions', 'Answer');
    await expectErrorAt('#questions', 'integer', 'at most 100');
    await field('integer').clear();
    expect(await field('firstLine').inputValue()).toBe('');
    await tab.click('#questions', 'Answer');
    await tab.shows('#calls', 'Name: Ada');
    const result = await page.locator('#calls').textContent();
    expect(['stormy', '"integer"', '3.14'].map((value) => result.includes(value))).toEqual([false, false, true]);
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBeLessThanOrEqual(390);
  });

  test('a result shows its image, and every digit of an id', async () => {
    const tab = await open();
    await tab.call('get-tiny-image');
    await expect.poll(() => tab.page.locator('#calls img').evaluate((image) => image.naturalWidth)).toBeGreaterThan(0);
    await tab.addServer('lab', labUrl);
    await tab.call('find', { id: LONG_ID });
    await tab.shows('#inbox', LONG_ID);
    await tab.click('#inbox', 'Approve');
    await tab.shows('#calls', `"found": "${LONG_ID}"`);
  });

  describe('the chat', () => {
    async function refundsOf(tab) {
      await tab.say('List my orders');
      const list = tab.page.locator('#messages pre', { hasText: 'Patch cables' });
      return (await list.textContent()).match(/\$\d+(?= refunded)/g);
    }

    test('approves after a reload, and a history that is sent again or edited refunds nothing more', async () => {
      const tab = await open();
      await tab.say('Refund $5 of order 1001');
      await tab.buttonIn('#messages', 'Approve').waitFor();
      await tab.page.locator('#say button:enabled').waitFor();
      await tab.page.reload();
      const [request] = await Promise.all([
        tab.page.waitForRequest((sent) => sent.method() === 'POST'),
        tab.click('#messages', 'Approve'),
      ]);
      await tab.shows('#messages', 'The refund is on its way.');
      await tab.shows('#messages', /"refundId":\s*"?\d{19}\b/);
      await tab.shows('#calls', /Approved by user-\d+/);

      for (const body of [request.postData(), request.postData().replace('"amount":5', '"amount":6')]) {
        const headers = { 'content-type': 'application/json', 'x-user': request.headers()['x-user'] };
        await (await fetch(request.url(), { method: 'POST', headers, body })).text();
      }
      expect(await refundsOf(tab)).toEqual(['$5', '$0']);
    });

    test('denies, and leaves a call that the user writes past to the inbox', async () => {
      const tab = await open();
      await tab.say('Refund $5 of order 1001');
      await tab.click('#messages', 'Deny');
      await tab.shows('#messages', 'I have not done that.');
      await tab.shows('#calls', 'Denied');
      await tab.say('Refund $7 of order 1001');
      await tab.buttonIn('#messages', 'Approve').waitFor();
      expect(await refundsOf(tab)).toEqual(['$0', '$0']);
      await tab.click('#inbox', 'Approve');
      await tab.shows('#messages', 'refundId');
    });

    test('goes on when the inbox has answered, which alone decides a large refund', async () => {
      const openTab = await profileOn(replica.url);
      const [chat, inbox] = [await openTab('lead'), await openTab('lead')];
      await chat.click('#suggestions', 'Refund $180 of order 1002');
      await chat.shows('#messages', 'This call waits in the inbox.');
      await inbox.page.getByLabel('Reason').fill('It was worn');
      await inbox.click('#inbox', 'Deny');
      await chat.shows('#messages', 'It was worn');
      await chat.shows('#messages', 'I have not done that.');

      await chat.say('Refund $150 of order 1002');
      await chat.shows('#messages', 'This call waits in the inbox.');
      await chat.page.locator('#say button:enabled').waitFor();
      await chat.page.goto(`${replica.url}/style.css`);
      await inbox.click('#inbox', 'Approve');
      await inbox.shows('#calls', 'refundId');
      await chat.page.goto(replica.url);
      await chat.shows('#messages', 'The refund is on its way.');
      expect(await refundsOf(chat)).toEqual(['$0', '$150']);
    });

    test('gets the result of a call that was running at a reload', async () => {
      const tab = await open();
      await tab.click('#suggestions', 'Ask me a question');
      await tab.click('#messages', 'Approve');
      await tab.hasRows('#questions', 1);
      await tab.page.reload();
      await tab.page.locator('#questions [name=name]').fill('Ada');
      await tab.click('#questions', 'Answer');
      await tab.shows('#messages', 'The server has your answer.');
      expect(await tab.page.locator('#calls > li').count()).toBe(1);
    });
  });
});
