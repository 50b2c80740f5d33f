import type {
  ClientCapabilities,
  CreateMessageRequest,
  CreateMessageResult,
  ElicitRequest,
  ElicitResult,
  ListRootsResult,
} from '@modelcontextprotocol/sdk/types.js';
import type { ElicitationHandler, HandlerContext } from '../../src/contracts/handlers.js';
import type { SessionContext } from '../../src/contracts/session.js';
import { ignore, untilAborted } from '../../src/support/waiting.js';

/** The user's answers to a server's requests, in a form that both SDKs can take. */
export interface Answers {
  readonly capabilities: ClientCapabilities;
  readonly elicit?: (params: ElicitRequest['params'], signal: AbortSignal) => Promise<ElicitResult>;
  readonly sample?: (params: CreateMessageRequest['params'], signal: AbortSignal) => Promise<CreateMessageResult>;
  readonly listRoots?: (signal: AbortSignal) => Promise<ListRootsResult>;
}

/**
 * `askingCall` gives the handler of the call that raised a question, where that is known. `underWay` gives the results
 * of the requests that may have raised it, where a question can outlive its request.
 */
export function answersFor(
  { handlers: { onElicitation, onSampling, roots }, transport }: SessionContext,
  askingCall: () => ElicitationHandler | undefined,
  underWay: () => Promise<unknown>[] = () => [],
): Answers {
  // A server that waits for our answer is not silent, so its timeouts stand still.
  const answer = <T>(signal: AbortSignal, handle: (context: HandlerContext) => T | Promise<T>): Promise<T> => {
    const { name: server, tenant } = transport;
    const run = async (): Promise<T> => handle({ server, signal, ...(tenant !== undefined && { tenant }) });
    const askers = underWay();
    const answered = untilAborted(run(), signal);
    // A question that is left open after its call has ended must not keep later calls from timing out.
    const abandoned = askers.length > 0 ? [Promise.allSettled(askers)] : [];
    transport.withoutTimeouts(() => Promise.race([answered, ...abandoned])).catch(ignore);
    return answered;
  };
  return {
    capabilities: {
      ...(onElicitation && { elicitation: { form: { applyDefaults: true }, url: {} } }),
      ...(onSampling && { sampling: {} }),
      ...(roots && { roots: {} }),
    },
    elicit:
      onElicitation &&
      ((params, signal) => answer(signal, (context) => (askingCall() ?? onElicitation)(params, context))),
    sample: onSampling && ((params, signal) => answer(signal, (context) => onSampling(params, context))),
    listRoots:
      roots &&
      ((signal) =>
        answer(signal, async (context) => ({
          roots: [...(typeof roots === 'function' ? await roots(context) : roots)],
        }))),
  };
}
