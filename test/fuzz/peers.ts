import { once } from 'node:events';
import { type IncomingMessage, request } from 'node:http';
import { type AddressInfo, connect } from 'node:net';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { WebSocketServer } from 'ws';
import { readMessage, UnreadableMessage } from '../../src/gateway/session/parsing.js';
import type { Ports } from './gateway-process.js';

// The servers and clients around a gateway. They write any text, which the official SDKs would not.

export type Fields = Record<string, unknown>;

export interface Reply {
  readonly id?: unknown;
  readonly method?: string;
  readonly result?: Fields;
  readonly error?: { readonly code: number; readonly message: string };
}

/** Stands for JSON text that `JSON.stringify` cannot write, such as a large integer or a very deep list. */
export class Raw {
  constructor(readonly text: string) {}
}

export function write(value: unknown): string {
  const texts: string[] = [];
  const json = JSON.stringify(value, (_, part: unknown) =>
    part instanceof Raw ? `@raw${texts.push(part.text) - 1}` : part,
  );
  return json.replace(/"@raw(\d+)"/g, (_, index: string) => texts[Number(index)]!);
}

export interface ServerScript {
  readonly tools?: unknown;
  readonly prompts?: unknown;
  readonly resources?: unknown;
  readonly resourceTemplates?: unknown;
  /** The result of any request that is not for a list. */
  readonly result?: Fields;
  /** A request that it sends on each tool call, and whose response it awaits. */
  readonly asks?: Fields;
}

export async function startServer(script: ServerScript): Promise<{ url: string; stop: () => void }> {
  const { tools = [], prompts = [], resources = [], resourceTemplates = [], asks } = script;
  const capabilities = { tools: {}, prompts: {}, resources: { subscribe: true }, completions: {}, logging: {} };
  const results: Fields = {
    initialize: { protocolVersion: '2025-11-25', capabilities, serverInfo: { name: 'fuzz', version: '1' } },
    'tools/list': { tools },
    'prompts/list': { prompts },
    'resources/list': { resources },
    'resources/templates/list': { resourceTemplates },
  };
  const other = { content: [], contents: [], messages: [], completion: { values: [] }, ...script.result };
  const server = new WebSocketServer({ host: '127.0.0.1', port: 0 }).on('connection', (socket) => {
    const send = (message: Fields): void => socket.send(write({ jsonrpc: '2.0', ...message }));
    socket
      .on('error', () => {})
      .on('message', (data: Buffer) => {
        const { id, method } = JSON.parse(String(data)) as Reply;
        if (id === undefined) return;
        if (method === undefined) send({ id: JSON.parse(id as string) as unknown, result: other });
        else if (method === 'server/discover') send({ id, error: { code: -32601, message: 'Method not found' } });
        else if (method === 'tools/call' && asks) send({ id: JSON.stringify(id), ...asks });
        else send({ id, result: results[method] ?? other });
      });
  });
  await once(server, 'listening');
  const stop = (): void => {
    for (const socket of server.clients) socket.terminate();
    server.close();
  };
  return { url: `ws://127.0.0.1:${(server.address() as AddressInfo).port}`, stop };
}

export interface ClientKind {
  readonly era: 'handshake' | 'stateless';
  readonly transport: 'http' | 'streams';
  readonly capabilities?: Fields;
}

export interface Call {
  readonly method: string;
  readonly params?: Fields;
}

export interface Client {
  /** Sends one request, or several as a batch, and gives the responses. A message that is refused whole has one. */
  send(calls: readonly Call[]): Promise<Reply[]>;
  /** Sends any text, and does not wait for more than the status of an HTTP response. */
  sendText(body: string): Promise<void>;
  close(): void;
}

export async function connectClient(ports: Ports, { era, transport, capabilities = {} }: ClientKind): Promise<Client> {
  const isStateless = era === 'stateless';
  const wire = transport === 'http' ? overHttp(ports.http, isStateless) : overStreams(ports.streams);
  const envelope = {
    'io.modelcontextprotocol/protocolVersion': '2026-07-28',
    'io.modelcontextprotocol/clientCapabilities': capabilities,
  };
  let lastId = 0;
  const send = (calls: readonly Call[]): Promise<Reply[]> => {
    const messages = calls.map(({ method, params }) => {
      const _meta = { ...(params?._meta as Fields | undefined), ...envelope };
      return { jsonrpc: '2.0', id: ++lastId, method, params: isStateless ? { ...params, _meta } : params };
    });
    return wire.exchange(write(messages.length === 1 ? messages[0] : messages), messages);
  };
  const params = { protocolVersion: '2025-11-25', capabilities, clientInfo: { name: 'fuzz', version: '1' } };
  if (!isStateless) await send([{ method: 'initialize', params }]);
  return { send, sendText: wire.sendText, close: wire.close };
}

interface Wire {
  exchange(body: string, requests: readonly (Call & { id: number })[]): Promise<Reply[]>;
  readonly sendText: (body: string) => Promise<void>;
  readonly close: () => void;
}

const repliesIn = (json: string): Reply[] => [JSON.parse(json) as Reply | Reply[]].flat();
const isAcknowledgement = ({ method }: Reply): boolean => method === 'notifications/subscriptions/acknowledged';
const declined = ({ id }: Reply): string => write({ jsonrpc: '2.0', id, result: { action: 'decline' } });

function overHttp(port: number, isStateless: boolean): Wire {
  const headers: Record<string, string> = { 'content-type': 'application/json', accept: '*/*' };
  const post = async (body: string, more = {}): Promise<IncomingMessage> => {
    const sending = request({
      host: '127.0.0.1',
      port,
      method: 'POST',
      agent: false,
      headers: { ...headers, ...more },
    });
    const [response] = (await once(sending.end(body), 'response')) as [IncomingMessage];
    sending.on('error', () => {});
    const session = response.headers['mcp-session-id'];
    if (typeof session === 'string') headers['mcp-session-id'] = session;
    if (response.statusCode === 500) throw new Error(`Status 500: ${await text(response)}`);
    return response;
  };
  const sendText = async (body: string): Promise<void> => void (await post(body)).destroy();
  return {
    sendText,
    close() {},
    async exchange(body, [{ method, params } = { method: '', id: 0 }]) {
      const name = params?.name ?? params?.uri ?? params?.taskId;
      const named = typeof name === 'string' &&
        name.length < 2000 && { 'mcp-name': `=?base64?${Buffer.from(name).toString('base64')}?=` };
      const routing = { 'mcp-protocol-version': '2026-07-28', 'mcp-method': method, ...named };
      const response = await post(body, isStateless ? routing : {});
      if (response.headers['content-type']?.includes('json')) return repliesIn(await text(response));
      const replies: Reply[] = [];
      for await (const line of createInterface({ input: response })) {
        for (const reply of line.startsWith('data: {') || line.startsWith('data: [') ? repliesIn(line.slice(6)) : []) {
          if (isAcknowledgement(reply)) return (response.destroy(), [reply]);
          if (reply.method === undefined) replies.push(reply);
          else if (reply.id !== undefined) await sendText(declined(reply));
        }
      }
      return replies;
    },
  };
}

function overStreams(port: number): Wire {
  const socket = connect(port, '127.0.0.1').setNoDelay();
  const waiting = new Map<unknown, (reply: Reply) => void>();
  const lines = createInterface({ input: socket }).on('error', () => {});
  lines.on('line', (line) => {
    for (const reply of repliesIn(line)) {
      const { _meta } = (reply as { params?: { _meta?: Fields } }).params ?? {};
      if (isAcknowledgement(reply)) waiting.get(_meta?.['io.modelcontextprotocol/subscriptionId'])?.(reply);
      else if (reply.method === undefined) waiting.get(reply.id)?.(reply);
      else if (reply.id !== undefined) socket.write(`${declined(reply)}\n`);
    }
  });
  const dropped = once(socket, 'close').then(() => Promise.reject(new Error('The gateway dropped its client.')));
  dropped.catch(() => {});
  const replyTo = (id: unknown): Promise<Reply> => new Promise((resolve) => waiting.set(id, resolve));
  const sendText = async (body: string): Promise<void> => void socket.write(`${body.replaceAll('\n', ' ')}\n`);
  return {
    sendText,
    close: () => socket.destroy(),
    async exchange(body, requests) {
      const all = Promise.all(requests.map(({ id }) => replyTo(id)));
      const refusal = replyTo(null).then((reply) => [reply]);
      await sendText(body);
      // A batch that is refused unread has no id to answer.
      if (requests.length > 1 && readMessage(body) instanceof UnreadableMessage) return [{ id: null }];
      return Promise.race([all, refusal, dropped]);
    },
  };
}
