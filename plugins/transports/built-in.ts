import {
  checkOptions,
  findConfigProblem,
  type PluginTransport,
  type RuleTable,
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
    // A delegating plugin may have built this config itself, after `checkConfig` ran.
    checkOptions('Its config', this.#ownFields(config), this.configRules);
    return this.createTransport(config as Config, context);
  }

  checkConfig(config: TransportConfig | Config): string | undefined {
    const { prototype } = BuiltInTransportPlugin;
    // A subclass with its own `create` may take other fields. What it passes on is checked there.
    if (this.create !== prototype.create) return undefined;
    // Other fields are also allowed for a subclass that extends this check, and for a delegating plugin of another
    // type.
    const knowsAllFields = this.checkConfig === prototype.checkConfig && (config as TransportConfig).type === this.type;
    return findConfigProblem(knowsAllFields ? config : this.#ownFields(config), this.configRules);
  }

  #ownFields(config: object): object {
    return Object.fromEntries(Object.keys(this.configRules).map((name) => [name, Reflect.get(config, name)]));
  }
}
