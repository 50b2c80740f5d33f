import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { accept, ERAS, eraServer, jsonOf } from '../eras/support.js';
import { connectHost, post, startGateway } from './support.js';

async function gatewayFor(era) {
  const server = await eraServer(era);
  const gateway = await startGateway({ era: { ...server.config, maxTotalTimeout: 60_000 } });
  await gateway.started;
  return { ...server, gateway };
}

/** A host that signs its answers, and the questions that it was asked. */
async function person(era, gateway, name, options = {}) {
  const asked = [];
  const onElicitation = ({ message }) => asked.push(message) && accept(name);
  return { asked, ...(await connectHost(era, gateway, { onElicitation, ...options })) };
}

test('the simultaneous questions of a stateless server each reach their own client', async () => {
  const { gateway } = await gatewayFor('stateless');
  const people = await Promise.all([...ERAS, ...ERAS].map((era, index) => person(era, gateway, `p${index}`)));
  const results = await Promise.all(people.map(({ call }, index) => call('ask', { message: `for p${index}` })));
  expect(results.map((result) => jsonOf(result).content.answer)).toEqual(['p0', 'p1', 'p2', 'p3']);
  expect(people.map(({ asked }) => asked)).toEqual([['for p0'], ['for p1'], ['for p2'], ['for p3']]);
});

describe('a handshake-era server, which does not say whom it asks', () => {
  test('reaches one client that has several calls open', async () => {
    const { gateway } = await gatewayFor('handshake');
    const { call, asked } = await person('handshake', gateway, 'only');
    const results = await Promise.all(['a', 'b', 'c'].map((message) => call('ask', { message })));
    expect(results.map((result) => jsonOf(result).action)).toEqual(['accept', 'accept', 'accept']);
    expect(asked.toSorted((a, b) => a.localeCompare(b))).toEqual(['a', 'b', 'c']);
  });

  test.each(ERAS)('reaches nobody while another %s client has a call open or just cancelled', async (era) => {
    const { gateway, count } = await gatewayFor('handshake');
    const [first, second] = [await person(era, gateway, 'first'), await person(era, gateway, 'second')];
    const cancellation = new AbortController();
    const waiting = first.call('wait', {}, { signal: cancellation.signal }).catch(() => {});
    await expect.poll(() => count('waiting')).toBe(1);
    expect(jsonOf(await second.call('ask'))).toEqual({ action: 'cancel' });
    expect(gateway.warnings()).toEqual([expect.stringContaining('several clients')]);

    cancellation.abort();
    await waiting;
    await expect.poll(() => count('wait cancelled')).toBe(1);
    expect(jsonOf(await second.call('ask'))).toEqual({ action: 'cancel' });
    expect([first.asked, second.asked]).toEqual([[], []]);

    const now = performance.now.bind(performance);
    const clock = vi.spyOn(performance, 'now').mockImplementation(() => now() + 61_000);
    onTestFinished(() => clock.mockRestore());
    expect(jsonOf(await second.call('ask')).content.answer).toBe('second');
  });
});

test.each([false, true])('after a timeout, only the same client is asked (search: %s)', async (search) => {
  const { config } = await eraServer('handshake');
  const gateway = await startGateway({ era: { ...config, timeout: 1500 } }, { search });
  await gateway.started;
  const [first, second] = [await person('handshake', gateway, 'first'), await person('handshake', gateway, 'second')];
  const use = ({ call }, name) =>
    search ? call('use_tool_from_server', { server_name: 'era', tool_name: name }) : call(name);
  expect(await use(first, 'wait')).toMatchObject({ isError: true });
  expect(jsonOf(await use(second, 'ask'))).toEqual({ action: 'cancel' });
  expect(jsonOf(await use(first, 'ask')).content.answer).toBe('first');
});

test.each(ERAS)('a %s client is asked only in the modes that it declares', async (era) => {
  const { gateway } = await gatewayFor('handshake');
  const mute = await connectHost(era, gateway);
  expect(jsonOf(await mute.call('ask'))).toEqual({ action: 'cancel' });
  const formsOnly = await person(era, gateway, 'me', { modes: {} });
  expect(jsonOf(await formsOnly.call('ask')).action).toBe('accept');
  expect(jsonOf(await formsOnly.call('visit'))).toEqual({ action: 'cancel' });
  expect(gateway.warnings()).toEqual([expect.stringContaining('form'), expect.stringContaining('url')]);

  // A stateless server is told of each caller's capabilities, and says itself what is missing.
  const { call } = await person(era, (await gatewayFor('stateless')).gateway, 'me', { modes: {} });
  const missing = { code: -32021, data: { requiredCapabilities: { elicitation: { url: {} } } } };
  await expect(call('visit')).rejects.toMatchObject(missing);
});

test('a requestState resumes its own call, once, and the tool does not run again', async () => {
  const { gateway, count } = await gatewayFor('handshake');
  const _meta = {
    'io.modelcontextprotocol/protocolVersion': '2026-07-28',
    'io.modelcontextprotocol/clientCapabilities': { elicitation: {} },
  };
  const headers = { 'mcp-protocol-version': '2026-07-28', 'mcp-method': 'tools/call', 'mcp-name': 'ask' };
  const ask = (more) => post(gateway.url, { method: 'tools/call', params: { name: 'ask', _meta, ...more } }, headers);

  const { result: first } = await ask({});
  const [key] = Object.keys(first.inputRequests);
  const { result: again } = await ask({ requestState: first.requestState });
  expect(again.inputRequests).toEqual(first.inputRequests);

  const answered = { requestState: again.requestState, inputResponses: { [key]: accept('me') } };
  for (const wrong of [{ requestState: first.requestState }, { requestState: 'x' }, { arguments: { message: 'Hm?' } }])
    expect((await ask({ ...answered, ...wrong })).error.code).toBe(-32602);
  expect(jsonOf((await ask(answered)).result).content.answer).toBe('me');
  expect((await ask(answered)).error.code).toBe(-32602);
  expect(count('tools/call')).toBe(1);
});

test('closing the gateway cancels the calls under way and leaves the manager open', async () => {
  const { gateway, count } = await gatewayFor('handshake');
  for (const era of ERAS) (await connectHost(era, gateway)).call('wait').catch(() => {});
  await expect.poll(() => count('waiting')).toBe(2);
  await gateway.close();
  await expect.poll(() => count('wait cancelled')).toBe(2);
  await expect(post(gateway.url, {})).rejects.toMatchObject({ code: 'ECONNREFUSED' });
  expect(await gateway.manager.executeTool('echo', { text: 'on' })).toMatchObject({ content: [{ text: 'on' }] });
});
