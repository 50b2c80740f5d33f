import { resolve } from 'node:path';
import { injectable } from 'inversify';
import type { StdioConfig, TransportConfig } from '../../../src/contracts/config.js';
import type { PluginTransport, TransportContext } from '../../../src/contracts/transport.js';
import { BuiltInTransportPlugin, type ConfigRules, isText, isTextMap } from '../built-in.js';
import { proxySecrets } from '../../../src/support/child-environment.js';
import { MCPProcess } from './mcp-process.js';
import { StdioTransport } from './transport.js';

/** Runs a server as a child process, and speaks to it on its stdin and stdout. */
@injectable()
export class StdioTransportPlugin extends BuiltInTransportPlugin<StdioConfig> {
  readonly type: string = 'stdio';
  protected readonly configRules: ConfigRules = {
    command: ['the name or path of a program', (value) => isText(value) && value !== ''],
    args: ['a list of strings', (value) => Array.isArray(value) && value.every(isText)],
    env: ['a map of strings', isTextMap],
    cwd: ['text', isText],
  };

  /** The same command may run another program in another folder. */
  identify({ cwd }: TransportConfig | StdioConfig): Record<string, unknown> {
    return { cwd: resolve(isText(cwd) ? cwd : '') };
  }

  protected async createTransport(config: StdioConfig, context: TransportContext): Promise<PluginTransport> {
    const { command, args, env, cwd } = config;
    const { name, logger, limits, isShared, secrets } = context;
    for (const secret of proxySecrets(env)) secrets.add(secret);
    return new StdioTransport(new MCPProcess({ command, args, env, cwd, name, logger, limits, isShared }));
  }
}
