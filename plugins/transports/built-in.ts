import {
  findProblem,
  findWrongValue,
  PatchbayError,
  type PluginTransport,
  type RuleTable,
  sentence,
  SERVER_RULES,
  TEXT,
  type TransportConfig,
  type TransportContext,
  type TransportPlugin,
} from '../../src/plugin/index.js';

/** What the built-in plugins share. A subclass may give another `type`, and may override `create` to rewrite configs. */
export abstract class BuiltInTransportPlugin<Config extends object> implements TransportPlugin {
  abstract readonly type: string;
  /** The rules for the transport's own fields. */
  protected abstract readonly configRules: RuleTable;

  protected abstract createTransport(config: Config, context: TransportContext): Promise<PluginTransport>;

  /** Nothing is started or contacted before the transport's `start`. */
  async create(config: TransportConfig | Config, context: TransportContext): Promise<PluginTransport> {
    // A plugin that delegates may have written this config itself, after `checkConfig` ran.
    const problem = findWrongValue(config, this.configRules);
    if (problem) throw new PatchbayError('INVALID_CONFIG', sentence('Its config', problem.text));
    return this.createTransport(config as Config, context);
  }

  checkConfig(config: TransportConfig | Config): string | undefined {
    const { prototype } = BuiltInTransportPlugin;
    // A subclass with its own `create` may take other fields. What it passes on is checked there.
    if (this.create !== prototype.create) return undefined;
    // So may one that adds to this check, and a plugin of another type that delegates to it.
    const knowsAllFields = this.checkConfig === prototype.checkConfig && (config as TransportConfig).type === this.type;
    const problem = knowsAllFields
      ? findProblem(config, { ...this.configRules, type: TEXT, ...SERVER_RULES })
      : findWrongValue(config, this.configRules);
    return problem?.text;
  }
}
