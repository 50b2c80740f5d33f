import type { ConfirmationPlugin, ConfirmationRequest } from '../../src/contracts/confirmation.js';
import { PatchbayError } from '../../src/contracts/errors.js';
import { matchesAny } from '../../src/support/glob.js';
import { isRecord } from '../../src/support/json.js';
import { suggestionFor } from '../../src/support/suggest.js';
import { quoted } from '../../src/support/text.js';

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
  /** Globs for the servers whose annotations are believed. Any other server's tools count as having none. */
  readonly trustedServers?: Globs;
}

/** The first rule that applies decides. A call that meets none goes to the next confirmation plugin. */
export function confirmationRules(
  rules: readonly ConfirmationRule[],
  options: ConfirmationRulesOptions = {},
): ConfirmationPlugin {
  checkRules(rules, options);
  const { trustedServers = [] } = options;
  return {
    async requestConfirmation(request) {
      const { server, originalName, tool } = request;
      const hints = hintsOf(matches(server, trustedServers) ? tool.annotations : undefined);
      const index = rules.findIndex((rule) => applies(rule, request, hints));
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

/** Strict, because a misspelt condition would otherwise make a rule apply to every call. */
function checkRules(rules: unknown, options: unknown): void {
  if (!Array.isArray(rules)) refuse('confirmationRules takes a list of rules.');
  const { trustedServers } = fieldsOf(options, ['trustedServers'], 'The second argument of confirmationRules');
  checkGlobs(trustedServers, 'trustedServers');
  rules.forEach((rule: unknown, index) => {
    const label = `Confirmation rule ${index + 1}`;
    const {
      action,
      server,
      tool,
      annotations = {},
    } = fieldsOf(rule, ['action', 'server', 'tool', 'annotations'], label);
    if (!ACTIONS.some((known) => known === action)) refuse(`${label} needs an action: "allow", "deny" or "ask".`);
    checkGlobs(server, `${label}: server`);
    checkGlobs(tool, `${label}: tool`);
    for (const [hint, value] of Object.entries(fieldsOf(annotations, HINTS, `${label}: annotations`))) {
      if (typeof value !== 'boolean') refuse(`${label}: ${hint} must be true or false.`);
    }
  });
}

function fieldsOf(value: unknown, known: readonly string[], label: string): Record<string, unknown> {
  if (!isRecord(value)) refuse(`${label} must be an object.`);
  const stray = Object.keys(value).find((field) => !known.includes(field));
  if (stray !== undefined) refuse(`${label} has the unknown field ${quoted(stray)}.${suggestionFor(stray, known)}`);
  return value;
}

function checkGlobs(globs: unknown, label: string): void {
  if (globs === undefined || [globs].flat().every((glob) => typeof glob === 'string')) return;
  refuse(`${label} must be a glob, such as "read_*", or a list of globs.`);
}

function refuse(message: string): never {
  throw new PatchbayError('INVALID_CONFIG', message);
}
