import {
  checkOptions,
  findConfigProblem,
  type PluginTransport,
  type RuleTable,
  type TransportConfig,
  type TransportContext,
  type TransportPlugin,
} from '../../src/plugin/index.js';

/** The fields that go with each kind of address. */
const ADDRESS_FIELDS = { command: ['command', 'args', 'env', 'cwd'], url: ['url', 'baseUrl', 'headers', 'oauth'] };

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
    // A subclass that extends this check, or a delegating plugin of another type, may also take other fields.
    const knowsAllFields = this.checkConfig === prototype.checkConfig && (config as TransportConfig).type === this.type;
    return findConfigProblem(knowsAllFields ? this.#withOneAddress(config) : this.#ownFields(config), this.configRules);
  }

  /** A config may have both a command and a URL. Its `type` decides, and the other's fields are ignored. */
  #withOneAddress(config: object): object {
    const { command, url } = config as TransportConfig;
    if (command === undefined || url === undefined) return config;
    const ignored =
      'url' in this.configRules ? ADDRESS_FIELDS.command : 'command' in this.configRules ? ADDRESS_FIELDS.url : [];
    return Object.fromEntries(Object.entries(config).filter(([field]) => !ignored.includes(field)));
  }

  #ownFields(config: object): object {
    return Object.fromEntries(Object.keys(this.configRules).map((name) => [name, Reflect.get(config, name)]));
  }
}
