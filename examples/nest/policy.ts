import { type ClientManager, confirmationRules, type DeferredCall } from 'mcp-patchbay';

/** These run at once, and all other calls are deferred. A rule names its server, since a user's could have an "echo". */
export const rules = confirmationRules([
  { action: 'allow', server: 'app', tool: 'list_orders' },
  { action: 'allow', server: 'everything', tool: ['echo', 'get-tiny-image'] },
]);

/** Every route calls tools through this, so neither a model nor a request can choose the customer. */
export const toolsOf = (manager: ClientManager) =>
  manager.toolset({ overrides: [{ server: 'app', bind: { customer: ({ tenant }) => tenant } }] });

export const isPending = ({ state }: DeferredCall) => state === 'pending';

const isRefund = ({ server, originalName }: DeferredCall) => server === 'app' && originalName === 'refund_order';

/** A large refund is decided in the inbox, whose route is where you would check for a team lead's role. */
export const mayApproveInChat = (call: DeferredCall) => !isRefund(call) || Number(call.args.amount) <= 100;

/** "Always" covers any arguments, so it would let large refunds through. */
export const mayAllowAlways = (call: DeferredCall) => !isRefund(call);
