import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { createGateway, gatewayHandlers } from 'mcp-patchbay/gateway';
import { onTestFinished } from 'vitest';
import { recordingLogger } from '../support/index.js';
import { testPool } from '../support/manager.js';
import { INITIALIZE, listenOn, post, postStateless } from './support.js';

export const KB = 1024;
export const MB = 1024 * KB;

/** A gateway on a pool, whose tenant is named by a header. */
export async function poolGateway(poolOptions, options = {}) {
  const pool = testPool({ ...gatewayHandlers, ...poolOptions });
  const tenantOf = ({ headers }) => headers['x-user'];
  const gateway = createGateway({ pool, tenantOf }, { logger: recordingLogger().logger, ...options });
  onTestFinished(() => gateway.close());
  const server = createServer(gateway.handle);
  const url = await listenOn(server);
  const call = (user, name, args = {}) =>
    postStateless(url, 'tools/call', { name, arguments: args }, { headers: { 'x-user': user } });
  const openSession = async (user) => {
    const { headers: given } = await post(url, INITIALIZE, { 'x-user': user });
    const headers = { 'x-user': user, 'mcp-session-id': given['mcp-session-id'] };
    return {
      headers,
      send: (message) => post(url, message, headers),
      /** Resolves to the response, unread. */
      open: (body) =>
        once(startPost(url, headers).end(JSON.stringify(body)), 'response').then(([response]) => response),
      end: () => fetch(url, { method: 'DELETE', headers }),
    };
  };
  return { pool, gateway, server, url, call, openSession };
}

/** A POST whose body the test writes. */
export function startPost(url, headers) {
  const defaults = { 'content-type': 'application/json', accept: 'application/json, text/event-stream' };
  const sent = request(url, { method: 'POST', agent: false, headers: { ...defaults, ...headers } });
  onTestFinished(() => void sent.destroy());
  return sent.on('error', () => {});
}

export const messagesIn = (events) => events.match(/^data: .*/gm).map((line) => JSON.parse(line.slice(6)));

export const batchOf = (length, method, paramsOf = (_id) => ({})) =>
  Array.from({ length }, (_, id) => ({ jsonrpc: '2.0', id, method, params: paramsOf(id) }));

/** Answers for a puppet whose tool `hang` answers only after `finish`. */
export function hangingCalls(answer = (_params) => ({ content: [] })) {
  const waiting = [];
  return {
    waiting,
    finish: () => waiting.splice(0).forEach((resolve) => resolve()),
    answers: {
      'tools/list': () => ({ tools: ['hang', 'quick'].map((name) => ({ name, inputSchema: { type: 'object' } })) }),
      async 'tools/call'(params) {
        if (params.name === 'hang') await new Promise((resolve) => waiting.push(resolve));
        return answer(params);
      },
    },
  };
}
