import { RpcError } from '../../rpc/rpc-error.js';
import { REFUSED } from './parsing.js';

/** A budget's refusal, as a client gets it. */
export const overBudget = ({ message }: { message: string }): RpcError =>
  new RpcError(REFUSED, message, { code: 'OVER_BUDGET' });
