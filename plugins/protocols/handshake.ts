import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import {
  CreateMessageRequestSchema,
  ElicitRequestSchema,
  ListRootsRequestSchema,
  McpError,
} from '@modelcontextprotocol/sdk/types.js';
import type { jsonSchemaValidator } from '@modelcontextprotocol/sdk/validation';
import type { ElicitationHandler } from '../../src/contracts/handlers.js';
import type { Session, SessionContext } from '../../src/contracts/session.js';
import { PACKAGE_INFO } from '../../src/support/version.js';
import { LONGEST_TIMER_MS } from '../../src/support/waiting.js';
import { fromErrorResponse } from './failures.js';
import { repairGreeting } from './greeting.js';
import { unguessableId } from './pending-requests.js';
import { answersFor } from './server-requests.js';
import type { Wire } from './wire.js';

/** The host validates results itself. Without this, each client would build an Ajv that it never uses. */
const NO_VALIDATOR: jsonSchemaValidator = {
  getValidator() {
    throw new Error('The handshake driver validates no results.');
  },
};

/** MCP up to 2025-11-25. The 1.x client makes the handshake and answers the server's requests. */
export async function openSession(wire: Wire, context: SessionContext): Promise<Session> {
  const { capabilities, elicit, sample, listRoots } = answersFor(
    context,
    () => soleAsker(wire),
    () => wire.pending.results,
  );
  const client = new Client(PACKAGE_INFO, { capabilities, jsonSchemaValidator: NO_VALIDATOR });
  if (elicit) client.setRequestHandler(ElicitRequestSchema, ({ params }, { signal }) => elicit(params, signal));
  if (sample) client.setRequestHandler(CreateMessageRequestSchema, ({ params }, { signal }) => sample(params, signal));
  if (listRoots) client.setRequestHandler(ListRootsRequestSchema, (_, { signal }) => listRoots(signal));

  let protocolVersion: string | undefined;
  const transport = wire.attach((version) => {
    protocolVersion = version;
  });
  // The client calls the handler that it finds before it reads a message. The only answer that it awaits is the greeting.
  transport.onmessage = (message) => {
    if (protocolVersion === undefined && 'result' in message) message.result = repairGreeting(message.result);
  };
  await client.connect(transport, { timeout: LONGEST_TIMER_MS }).catch((error: unknown) => {
    throw error instanceof McpError && error.message !== 'MCP error -32000: Connection closed'
      ? fromErrorResponse(error)
      : error;
  });

  let lastId = unguessableId();
  return {
    profile: {
      protocolVersion,
      capabilities: client.getServerCapabilities() ?? {},
      instructions: client.getInstructions(),
      description: client.getServerVersion()?.description,
    },
    request: (request) => wire.pending.start(++lastId, request),
    close: () => wire.close(),
  };
}

/** This era does not say which call a question belongs to, so a call's own handler is used only beyond doubt. */
function soleAsker(wire: Wire): ElicitationHandler | undefined {
  const calls = wire.pending.requests.filter(({ onProgress }) => onProgress);
  const handlers = new Set(calls.map(({ onElicitation }) => onElicitation));
  return handlers.size === 1 ? calls[0]?.onElicitation : undefined;
}
