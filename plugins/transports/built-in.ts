import type { TransportConfig } from '../../src/contracts/config.js';
import { PatchbayError } from '../../src/contracts/errors.js';
import type { PluginTransport, TransportContext, TransportPlugin } from '../../src/contracts/transport.js';
import { isRecord } from '../../src/support/json.js';

type Rule = readonly [expected: string, isValid: (value: unknown) => boolean];

/** The rules for a transport's own fields. The first is for the one that is required. */
export type ConfigRules = Readonly<Record<string, Rule>>;

export const isText = (value: unknown): value is string => typeof value === 'string';
export const isTextMap = (value: unknown): boolean =>
  isRecord(value) && Object.values(value).every((entry) => entry === undefined || isText(entry));

/** What the built-in plugins share. A subclass may give another `type`, and may override `create` to rewrite configs. */
export abstract class BuiltInTransportPlugin<Config extends object> implements TransportPlugin {
  abstract readonly type: string;
  protected abstract readonly configRules: ConfigRules;

  protected abstract createTransport(config: Config, context: TransportContext): Promise<PluginTransport>;

  /** Nothing is started or contacted before the transport's `start`. */
  async create(config: TransportConfig | Config, context: TransportContext): Promise<PluginTransport> {
    // A plugin that delegates may have written this config itself, after `checkConfig` ran.
    const problem = problemIn(config, this.configRules);
    if (problem) throw new PatchbayError('INVALID_CONFIG', `Its config ${problem}.`);
    return this.createTransport(config as Config, context);
  }

  checkConfig(config: TransportConfig | Config): string | undefined {
    // A subclass with its own `create` may take other fields. What it passes on is checked there.
    return this.create === BuiltInTransportPlugin.prototype.create ? problemIn(config, this.configRules) : undefined;
  }
}

/** It names the field but never its value, which may be a secret. */
function problemIn(config: object, rules: ConfigRules): string | undefined {
  for (const [index, [field, [expected, isValid]]] of Object.entries(rules).entries()) {
    const value = (config as Record<string, unknown>)[field];
    if ((value !== undefined || index === 0) && !isValid(value)) return `needs "${field}" to be ${expected}`;
  }
  return undefined;
}
