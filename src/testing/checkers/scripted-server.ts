import type { Transport } from '@modelcontextprotocol/sdk/shared/transport.js';
import type { JSONRPCMessage, RequestId } from '@modelcontextprotocol/sdk/types.js';
import { ignore } from '../../support/async/waiting.js';
import { withBigInts } from '../../support/json/exact-json.js';
import { isRecord } from '../../support/json/json.js';
import { PACKAGE_INFO } from '../../support/mcp/package-info.js';
import { step } from './steps.js';
import type { Message } from './transport-probe.js';

/** The server leaves a request with this method for a rule to answer. */
export const HELD_METHOD = 'patchbay/held';

/** The server's end of one connection. It records what arrives, and sends what a rule tells it to. */
export class ServerEnd {
  readonly messages: Message[] = [];
  isClosed = false;

  constructor(
    private readonly transport: Transport,
    private readonly timeout: number,
  ) {
    // Like the SDK's servers, this keeps a handler that the transport's owner has set.
    const { onclose } = transport;
    transport.onclose = () => {
      this.isClosed = true;
      onclose?.();
    };
    transport.onmessage = (message: Message) => {
      this.messages.push(message);
      const { id, method, params } = message;
      if (id === undefined || method === undefined || method === HELD_METHOD) return;
      this.send({ id, ...outcomeOf(method, isRecord(params) ? params : {}) }).catch(ignore);
    };
  }

  /** `during` is the id of the request on whose stream the message goes, if requests have streams. */
  send(message: Message, during?: unknown): Promise<void> {
    const copy = { jsonrpc: '2.0', ...structuredClone(message) } as JSONRPCMessage;
    const options = { relatedRequestId: during as RequestId | undefined };
    return step("The server's send()", this.timeout, () => this.transport.send(copy, options));
  }

  close(): Promise<void> {
    return step("The server's close()", this.timeout, () => this.transport.close());
  }
}

/** The checker's own MCP server, which takes any number of connections. */
export class ScriptedServer {
  /** The connections that were made during the present rule. */
  readonly ends: ServerEnd[] = [];

  constructor(private readonly timeout: number) {}

  readonly connect = (transport: Transport): Promise<void> => {
    this.ends.push(new ServerEnd(transport, this.timeout));
    return transport.start();
  };

  received(method: string): Message[] {
    return this.ends.flatMap(({ messages }) => messages).filter((message) => message.method === method);
  }
}

function outcomeOf(method: unknown, params: Message): Message {
  switch (method) {
    case 'initialize':
      return { result: { protocolVersion: '2025-11-25', capabilities: { tools: {} }, serverInfo: PACKAGE_INFO } };
    case 'ping':
      return { result: {} };
    case 'tools/call':
      return { result: { content: [], structuredContent: withBigInts(params).arguments } };
    default:
      return { error: { code: -32601, message: 'Method not found' } };
  }
}
