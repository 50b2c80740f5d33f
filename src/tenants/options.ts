import type { GuardOptions, TenantOptions } from '../contracts/options.js';
import { MANAGER_RULES, START_RULES } from '../support/option-rules.js';
import { COUNT, DURATION, FUNCTION, nested, OBJECT, type Rules, TEXT_LIST } from '../support/options.js';

const GUARD_RULES: Rules<GuardOptions> = { types: TEXT_LIST, exempt: OBJECT, allowRequest: FUNCTION };

const { tenant: _tenant, ...COMMON_RULES } = MANAGER_RULES;

export const TENANT_RULES: Rules<TenantOptions> = {
  ...COMMON_RULES,
  servers: FUNCTION,
  sharedServers: OBJECT,
  guard: nested(GUARD_RULES),
  start: nested(START_RULES),
  maxTenants: COUNT,
  idleTimeout: DURATION,
};
