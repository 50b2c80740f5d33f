import { resolve } from 'node:path';
import { injectable } from 'inversify';
import {
  childEnvironment,
  type PluginTransport,
  type RuleTable,
  type StdioConfig,
  type TransportConfig,
  type TransportContext,
} from '../../../src/plugin/index.js';
import { BuiltInTransportPlugin } from '../built-in.js';
import { channelSettings } from './channel.js';
import { STDIO_RULES } from './mcp-process.js';
import { StdioTransport } from './transport.js';

/** Runs a server as a child process, and speaks to it on its stdin and stdout. */
@injectable()
export class StdioTransportPlugin extends BuiltInTransportPlugin<StdioConfig> {
  readonly type: string = 'stdio';
  protected readonly configRules: RuleTable = STDIO_RULES;

  /** The same command may run another program in another folder. */
  identify({ cwd }: TransportConfig | StdioConfig): Record<string, unknown> {
    return { cwd: resolve(typeof cwd === 'string' ? cwd : '') };
  }

  protected async createTransport(config: StdioConfig, context: TransportContext): Promise<PluginTransport> {
    const { command, args, env, cwd } = config;
    const { name, logger, limits, isShared, secrets } = context;
    for (const secret of childEnvironment(env).secrets) secrets.add(secret);
    return new StdioTransport(channelSettings({ command, args, env, cwd, name, logger, limits }, isShared));
  }
}
