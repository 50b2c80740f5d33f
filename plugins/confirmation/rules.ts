import {
  checkOptions,
  type ConfirmationPlugin,
  type ConfirmationRequest,
  isRecord,
  matchesAny,
  PatchbayError,
  quoted,
  type Rules,
  rules,
} from '../../src/plugin/index.js';

const ACTIONS = ['allow', 'deny', 'ask'] as const;
const HINTS = ['readOnlyHint', 'destructiveHint', 'idempotentHint', 'openWorldHint'] as const;

type Hints = Record<(typeof HINTS)[number], boolean>;
type Globs = string | readonly string[];

/** A rule applies to a call that meets all of its conditions. */
export interface ConfirmationRule {
  /** `ask` leaves the call to the next confirmation plugin. */
  readonly action: (typeof ACTIONS)[number];
  /** Globs (`*` and `?`) on the server's name. */
  readonly server?: Globs;
  /** Globs on the server's own name for the tool. `deny` and `ask` also match the exposed name. */
  readonly tool?: Globs;
  readonly annotations?: Partial<Hints>;
}

export interface ConfirmationRulesOptions {
  /** Globs for the servers whose annotations are trusted. Other servers' tools are treated as having none. */
  readonly trustedServers?: Globs;
}

const GLOBS = rules.oneOrMany(rules.custom('a glob, such as "read_*"', rules.text.accepts));
const OPTION_RULES: Rules<ConfirmationRulesOptions> = { trustedServers: GLOBS };
/** A misspelt condition would otherwise make a rule apply to every call. */
const FIELD_RULES: Rules<ConfirmationRule> = {
  action: rules.required(rules.oneOf(ACTIONS)),
  server: GLOBS,
  tool: GLOBS,
  annotations: {
    ...rules.custom(
      'an object of hints, each true or false',
      (hints) => isRecord(hints) && !Object.values(hints).includes(undefined),
    ),
    members: Object.fromEntries(HINTS.map((hint) => [hint, rules.boolean])),
  },
};

/** The first rule that applies decides. A call that meets none goes to the next confirmation plugin. */
export function confirmationRules(
  rules: readonly ConfirmationRule[],
  options: ConfirmationRulesOptions = {},
): ConfirmationPlugin {
  if (!Array.isArray(rules)) throw new PatchbayError('INVALID_CONFIG', 'confirmationRules takes a list of rules.');
  for (const [index, each] of rules.entries()) checkOptions(`Confirmation rule ${index + 1}`, each, FIELD_RULES);
  checkOptions('confirmationRules', options, OPTION_RULES);
  const { trustedServers = [] } = options;
  return {
    async requestConfirmation(request) {
      const { server, originalName, tool } = request;
      const hints = hintsOf(matches(server, trustedServers) ? tool.annotations : undefined);
      const index = rules.findIndex((each) => applies(each, request, hints));
      const action = rules[index]?.action;
      if (action !== 'deny') return action === 'allow' ? true : undefined;
      const message = `Confirmation rule ${index + 1} denies ${quoted(originalName)} on ${quoted(server)}.`;
      throw new PatchbayError('DENIED', message, { server });
    },
  };
}

function matches(name: string, globs: Globs = '*'): boolean {
  return matchesAny(name, typeof globs === 'string' ? [globs] : globs);
}

function applies(rule: ConfirmationRule, request: ConfirmationRequest, hints: Hints): boolean {
  // Allowing `read*` must not allow `reader__delete`, while denying a tool by either of its names must stop it.
  const names = rule.action === 'allow' ? [request.originalName] : [request.originalName, request.toolName];
  return (
    matches(request.server, rule.server) &&
    names.some((name) => matches(name, rule.tool)) &&
    HINTS.every((hint) => (rule.annotations?.[hint] ?? hints[hint]) === hints[hint])
  );
}

/** A missing hint takes the protocol's default, which assumes the worst. */
function hintsOf(annotations: Partial<Hints> | undefined): Hints {
  const readOnlyHint = annotations?.readOnlyHint === true;
  return {
    readOnlyHint,
    destructiveHint: !readOnlyHint && annotations?.destructiveHint !== false,
    idempotentHint: readOnlyHint || annotations?.idempotentHint === true,
    openWorldHint: annotations?.openWorldHint !== false,
  };
}
