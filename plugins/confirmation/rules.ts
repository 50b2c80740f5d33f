import {
  checkOptions,
  type ConfirmationPlugin,
  matchesSelector,
  PatchbayError,
  quoted,
  type Rules,
  rules,
  SELECTOR_RULES,
  type ToolSelector,
} from '../../src/plugin/index.js';

const ACTIONS = ['allow', 'deny', 'ask'] as const;

/** A rule applies to a call that meets all of its conditions. */
export interface ConfirmationRule extends ToolSelector {
  /** `ask` leaves the call to the next confirmation plugin. */
  readonly action: (typeof ACTIONS)[number];
}

export interface ConfirmationRulesOptions {
  /** Globs for the servers whose annotations are trusted. Other servers' tools are treated as having none. */
  readonly trustedServers?: ToolSelector['server'];
}

const OPTION_RULES: Rules<ConfirmationRulesOptions> = { trustedServers: SELECTOR_RULES.server };
const FIELD_RULES: Rules<ConfirmationRule> = { action: rules.required(rules.oneOf(ACTIONS)), ...SELECTOR_RULES };

/** The first rule that applies decides. A call that meets none goes to the next confirmation plugin. */
export function confirmationRules(
  rules: readonly ConfirmationRule[],
  options: ConfirmationRulesOptions = {},
): ConfirmationPlugin {
  if (!Array.isArray(rules)) throw new PatchbayError('INVALID_CONFIG', 'confirmationRules takes a list of rules.');
  for (const [index, each] of rules.entries()) checkOptions(`Confirmation rule ${index + 1}`, each, FIELD_RULES);
  checkOptions('confirmationRules', options, OPTION_RULES);
  const { trustedServers } = options;
  return {
    async requestConfirmation({ server, originalName, toolName, tool: { annotations } }) {
      const index = rules.findIndex((rule) => {
        // Allowing `read*` must not allow `reader__delete`, while denying a tool by either of its names must stop it.
        const names = rule.action === 'allow' ? [originalName] : [originalName, toolName];
        return matchesSelector(rule, { server, annotations }, names, trustedServers);
      });
      const action = rules[index]?.action;
      if (action !== 'deny') return action === 'allow' ? true : undefined;
      const message = `Confirmation rule ${index + 1} denies ${quoted(originalName)} on ${quoted(server)}.`;
      throw new PatchbayError('DENIED', message, { server });
    },
  };
}
