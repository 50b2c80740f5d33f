import type { Transport } from '@modelcontextprotocol/sdk/shared/transport.js';
import type { CallToolResult, JSONRPCMessage } from '@modelcontextprotocol/sdk/types.js';
import type { ServerConfig } from '../contracts/config.js';
import { HANDSHAKE_VERSIONS, METHOD_NOT_FOUND } from '../contracts/protocol.js';
import type { Fields, RpcRequest } from '../rpc/messages.js';
import { RpcPeer } from '../rpc/peer.js';
import { RpcError } from '../rpc/rpc-error.js';
import { ignore } from '../support/async/waiting.js';
import {
  capabilityNames,
  definitionsIn,
  type LockedServer,
  type Offer,
  offerFor,
} from '../support/lock-file/offers.js';
import { quoted } from '../support/text/text.js';

interface Behaviour {
  /** Without it, a call is refused like any other request that only the real server could answer. */
  readonly callTool?: (name: string, args: object) => Promise<CallToolResult>;
  readonly resourceUris?: readonly string[];
}

/** The config of a server in this process that lists what a lock's entry has. */
export function standInFor(entry: LockedServer, behaviour: Behaviour): ServerConfig {
  const connect = async (transport: Transport): Promise<void> => {
    const peer = new RpcPeer({
      send: (message) => void transport.send(message as JSONRPCMessage).catch(ignore),
      onRequest: sessionOf(entry, behaviour),
      onNotification: ignore,
    });
    transport.onmessage = (message) => peer.receive(message);
    transport.onclose = () => peer.close(new Error('The connection is closed.'));
    await transport.start();
  };
  return { type: 'in-memory', server: { connect } };
}

function sessionOf(entry: LockedServer, { callTool, resourceUris = [] }: Behaviour): (request: RpcRequest) => unknown {
  let offer: Offer = entry;
  const methods: Record<string, ((params: Fields) => unknown) | undefined> = {
    initialize(params) {
      offer = offerFor(entry, capabilityNames(params.capabilities as object));
      const { description, instructions } = offer;
      // It answers each call at once, and makes no tasks.
      const capabilities = { ...entry.capabilities, tasks: undefined };
      const protocolVersion =
        HANDSHAKE_VERSIONS.find((version) => version === entry.protocolVersion) ?? HANDSHAKE_VERSIONS[0];
      return {
        protocolVersion,
        capabilities,
        instructions,
        serverInfo: { name: 'stand-in', version: '0', description },
      };
    },
    'tools/list': () => ({ tools: definitionsIn(offer, 'tools') }),
    'tools/call': callTool && ((params) => callTool(String(params.name), params.arguments ?? {})),
    'prompts/list': () => ({ prompts: definitionsIn(offer, 'prompts') }),
    'resources/list': () => ({ resources: resourceUris.map((uri) => ({ uri, name: uri })) }),
    'resources/templates/list': () => ({ resourceTemplates: [] }),
    'resources/subscribe': ignore,
    'resources/unsubscribe': ignore,
    'logging/setLevel': ignore,
    ping: ignore,
  };
  return ({ method, params = {} }) => {
    const answer = Object.hasOwn(methods, method) ? methods[method] : undefined;
    if (answer) return answer(params);
    throw new RpcError(METHOD_NOT_FOUND, `This is a fake server, which does not answer ${quoted(method)}.`);
  };
}
