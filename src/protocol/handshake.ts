import { messageOf, PatchbayError } from '../contracts/errors.js';
import { HANDSHAKE_VERSIONS, URL_ELICITATION_REQUIRED } from '../contracts/protocol.js';
import { isRecord } from '../support/json/json.js';
import { PACKAGE_INFO } from '../support/mcp/package-info.js';
import { ignore } from '../support/async/waiting.js';
import type { ConnectStep } from './connect-steps.js';
import { rpcErrorOf, UnknownVersionsError } from './failures.js';
import { Request } from './request.js';
import { capabilitiesOf } from './server-requests.js';
import { readServerInfo, type Session, type SessionContext } from './session.js';
import { retryAfterUrlElicitation } from './url-elicitation.js';
import type { Stamp, Wire } from './wire.js';

/** MCP up to 2025-11-25: a session opens with `initialize`, and requests go out as they are. */
export async function openHandshake(
  wire: Wire,
  context: SessionContext,
  step: ConnectStep = { name: 'initialize' },
): Promise<Session> {
  const { config, features, transport, steps } = context;
  const send = (request: Request): Promise<unknown> => wire.request(request, request.params);
  const capabilities = { ...capabilitiesOf(features) };
  // Without a stream for each request, nothing says which tenant an elicitation or sampling request is for.
  if (transport.isShared && !wire.transport.hasPerRequestStream) {
    delete capabilities.elicitation;
    delete capabilities.sampling;
    wire.serverMessages.refusesUnownedInput = true;
  }
  const { clientInfo = PACKAGE_INFO } = transport;
  const params = { protocolVersion: HANDSHAKE_VERSIONS[0], capabilities, clientInfo };
  const result = await steps.run(step, () => send(new Request('initialize', params)));
  const version = isRecord(result) ? result.protocolVersion : undefined;
  if (!isRecord(result) || typeof version !== 'string') {
    throw new PatchbayError('INVALID_RESULT', 'Its answer to initialize has no protocolVersion.');
  }
  if (!HANDSHAKE_VERSIONS.includes(version)) throw new UnknownVersionsError([version]);
  wire.transport.setProtocolVersion?.(version);
  const method = 'notifications/initialized';
  await steps.run({ name: method, isFollowUp: true }, () => wire.send({ jsonrpc: '2.0', method }));

  const serverInfo = readServerInfo(version, result, result.serverInfo);
  if (config.logLevel && serverInfo.capabilities.logging) {
    const setLevel = (): Promise<unknown> => send(new Request('logging/setLevel', { level: config.logLevel }));
    steps.rateLimit.run('list', setLevel).catch((error: unknown) => {
      if (!wire.endReason) transport.logger.warn(`The log level was not set: ${messageOf(error)}`);
    });
  }
  const stamp: Stamp = {
    recover: (error, request) =>
      rpcErrorOf(error)?.code === URL_ELICITATION_REQUIRED
        ? retryAfterUrlElicitation(request, error, wire, context)
        : wire.rethrow(error, request, { method: 'ping' }),
  };
  return {
    serverInfo,
    wire,
    request: (request) => wire.request(request, request.params, stamp),
    rootsChanged() {
      if (capabilities.roots) wire.send({ jsonrpc: '2.0', method: 'notifications/roots/list_changed' }).catch(ignore);
      else
        transport.logger.warn('It learns of the roots when it next connects. Give the "roots" option from the start.');
    },
    close: () => wire.close(),
  };
}
