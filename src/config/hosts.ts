import { createHash } from 'node:crypto';
import { join } from 'node:path';
import { platform } from '../support/platform/index.js';
import { isSamePath } from '../support/process/paths.js';
import { foldersUpFrom } from '../support/process/real-paths.js';
import type { HostProfile } from './host-profile.js';
import {
  appData,
  claudeDesktopFile,
  continueBlocks,
  continueHome,
  copilotHome,
  crushFiles,
  firstExisting,
  geminiHome,
  gooseHome,
  home,
  pathFromEnv,
  withJsonc,
  xdgConfig,
} from './host-paths.js';

/** The hosts whose config files can be read. */
export type ConfigHost =
  | 'amazon-q'
  | 'claude-code'
  | 'claude-desktop'
  | 'cline'
  | 'codex'
  | 'continue'
  | 'copilot'
  | 'crush'
  | 'cursor'
  | 'gemini'
  | 'goose'
  | 'kiro'
  | 'mcporter'
  | 'opencode'
  | 'vscode'
  | 'windsurf'
  | 'zed';

/** Where the hosts differ. Their field names never clash, so those are read from any file. */
export const HOSTS: Record<ConfigHost, HostProfile> = {
  // Closed source: third-party descriptions. The callback is from reports in mastra-ai/mastra.
  'claude-code': {
    paths: /\/\.claude\.json$/,
    users: () => [join(process.env.CLAUDE_CONFIG_DIR || home(), '.claude.json')],
    projects: (folder) => [join(folder, '.mcp.json')],
    variables: ['${VAR}'],
    callback: { url: () => 'http://localhost:0/callback', portFields: ['callbackPort', 'callback_port'] },
  },
  // Closed source: third-party descriptions.
  'claude-desktop': {
    paths: /\/claude_desktop_config\.json$/,
    users: claudeDesktopFile,
    variables: [],
  },
  // cline/cline: the schema of its MCP settings. Roo Code is a fork.
  cline: {
    paths: /\/(cline[._][^/]*|mcp_settings\.json|\.roo\/[^/]+)$/,
    users: () => [
      appData('Code', 'User', 'globalStorage', 'saoudrizwan.claude-dev', 'settings', 'cline_mcp_settings.json'),
      home('.cline', 'data', 'settings', 'cline_mcp_settings.json'),
    ],
    variables: ['${env:VAR}'],
    timeout: 'seconds',
  },
  // Codex 0.177: what `codex mcp get` and `codex mcp login` print.
  codex: {
    paths: /\.toml$/,
    users: () => [join(process.env.CODEX_HOME || home('.codex'), 'config.toml')],
    projects: (folder) => [join(folder, '.codex', 'config.toml')],
    variables: [],
    merges: 'replacing lists',
    callback: {
      url: (server) =>
        `http://127.0.0.1:0/callback/${createHash('sha256').update(server).digest('base64url').slice(0, 12)}`,
      portFields: ['callback_port'],
      portSetting: 'mcp_oauth_callback_port',
    },
  },
  // Continue's config reference. The user's secrets override the project's.
  continue: {
    paths: /\/\.continue\/(mcpServers\/)?[^/]+$/,
    users: () => [
      ...firstExisting([continueHome('config.yaml'), continueHome('config.json')]),
      ...continueBlocks(continueHome()),
    ],
    projects: (folder) => continueBlocks(join(folder, '.continue')),
    variables: ['${{ secrets.VAR }}'],
    variableFiles: {
      paths: (folder) => [continueHome('.env'), join(folder, '.continue', '.env'), join(folder, '.env')],
      names: /secrets\.([^\s}]+)/g,
      overridesEnv: true,
    },
  },
  // Copilot CLI 1.0.102: what it gives to a server. The callback is from reports in github/copilot-cli.
  copilot: {
    paths: /\/(\.copilot\/[^/]+|copilot[.-][^/]*|\.github\/mcp\.json)$/,
    users: () => [copilotHome('mcp-config.json')],
    projects: (folder) => [join(folder, '.github', 'mcp.json'), join(folder, '.mcp.json')],
    variables: ['${VAR}', '$VAR'],
    envTakesNames: true,
    timeout: 'milliseconds',
    callback: { url: () => 'http://127.0.0.1:0/', portFields: ['redirectPort'] },
  },
  // charmbracelet/crush: config/config.go and load.go, shell/expand.go, oauth/mcp/handler.go.
  crush: {
    paths: /\/\.?crush\.json$/,
    users: crushFiles,
    projects: (folder) => [join(folder, 'crush.json'), join(folder, '.crush.json')],
    variables: ['${VAR}', '$VAR', '$(echo $VAR)'],
    shellExpanded: ['argument', 'map', 'text'],
    timeout: 'seconds to connect',
    emptyListAllowsAll: true,
    merges: 'joining lists',
    callback: { url: () => 'http://localhost:40704/callback', portFields: ['oauth_callback_port'] },
  },
  // Closed source: third-party descriptions, and the callback that servers' guides give for its desktop app.
  cursor: {
    paths: /\/\.cursor\/[^/]+$/,
    users: () => [home('.cursor', 'mcp.json')],
    projects: (folder) => [join(folder, '.cursor', 'mcp.json')],
    variables: ['${env:VAR}'],
    sseTriesHttp: true,
    callback: { url: () => 'http://localhost:8787/callback' },
  },
  // Gemini CLI 0.72: `findEnvFile`, `loadEnvironment` and `createTransport`, and what `gemini mcp list` sends.
  gemini: {
    paths: /\/(\.gemini\/[^/]+|gemini[.-][^/]*)$/,
    users: () => [geminiHome('settings.json')],
    projects: (folder) => [join(folder, '.gemini', 'settings.json')],
    variables: ['${VAR}', '$VAR', ...(platform.hasPercentVariables ? (['%VAR%'] as const) : [])],
    shellExpanded: ['map'],
    variableFiles: {
      paths: (folder, setting) => {
        const own = [geminiHome('.env'), geminiHome(join('..', '.env'))];
        const found = foldersUpFrom(folder).flatMap((one) => {
          const [inGemini, plain] = [join(one, '.gemini', '.env'), join(one, '.env')];
          return setting('advanced', 'ignoreLocalEnv') && !own.includes(plain) ? [inGemini] : [inGemini, plain];
        });
        return [...found, ...own];
      },
      names: /[$%]\{?(?:env:)?(\w+)/g,
      readsOnlyFirst: true,
      ignored: (path, setting) =>
        path.includes('.gemini') ? [] : (setting('advanced', 'excludedEnvVars') ?? ['DEBUG', 'DEBUG_MODE']),
    },
    timeout: 'milliseconds',
    callback: { url: () => 'http://localhost:0/oauth/callback' },
  },
  // block/goose: agents/extension.rs and extension_manager.rs, and its guide to config files.
  goose: {
    paths: /\/goose\/(config\/)?config\.yaml$/,
    users: () => [gooseHome('config.yaml')],
    variables: [],
    variableFiles: { paths: () => [gooseHome('secrets.yaml')], field: 'env_keys' },
    timeout: 'seconds',
    emptyListAllowsAll: true,
  },
  // aws/amazon-q-developer-cli: custom_tool.rs, and the change that added `redirectUri`.
  'amazon-q': {
    paths: /\/(\.amazonq|\.aws\/amazonq)\/((cli-)?agents\/)?[^/]+$/,
    users: () => [home('.aws', 'amazonq', 'mcp.json')],
    projects: (folder) => [join(folder, '.amazonq', 'mcp.json')],
    variables: ['${env:VAR}'],
    timeout: 'milliseconds',
  },
  // kiro.dev/docs/mcp/configuration, which has no `type`. The rest is from reports in kirodotdev/Kiro.
  kiro: {
    paths: /\/\.kiro\/(settings|agents)\/[^/]+$/,
    users: () => [home('.kiro', 'settings', 'mcp.json')],
    projects: (folder) => [join(folder, '.kiro', 'settings', 'mcp.json')],
    variables: ['${VAR}'],
    timeout: 'milliseconds',
    sseTriesHttp: true,
  },
  // mcporter 0.9: config-normalize.js, env.js and runtime/transport.js.
  mcporter: {
    paths: /\/mcporter\.[^/]*$/,
    users: () =>
      firstExisting(
        process.env.MCPORTER_CONFIG ? pathFromEnv('MCPORTER_CONFIG') : withJsonc(home('.mcporter', 'mcporter.json')),
      ),
    projects: (folder) => (process.env.MCPORTER_CONFIG ? [] : [join(folder, 'config', 'mcporter.json')]),
    variables: ['${VAR}', '$env:VAR'],
    startsBesideFile: true,
    sseTriesHttp: true,
  },
  // opencode 1.19: its config loader and OAuth provider, and what `opencode debug config` prints.
  opencode: {
    paths: /\/opencode\.[^/]*$/,
    users: () => [
      xdgConfig('opencode', 'config.json'),
      ...withJsonc(xdgConfig('opencode', 'opencode.json')),
      ...pathFromEnv('OPENCODE_CONFIG'),
    ],
    projects: (folder) =>
      [folder, join(folder, '.opencode')].flatMap((location) => withJsonc(join(location, 'opencode.json'))),
    variables: ['{env:VAR}', '{file:path}'],
    timeout: 'milliseconds',
    merges: 'replacing lists',
    callback: { url: () => 'http://127.0.0.1:19876/mcp/oauth/callback', portFields: ['callbackPort', 'callback_port'] },
  },
  // microsoft/vscode: mcpResourceScannerService.ts, and its users' reports for the callback.
  vscode: {
    paths: /\/(\.vscode|(Code|Code - Insiders|VSCodium)\/User(\/profiles\/[^/]+)?)\/[^/]+$|\.code-workspace$/,
    users: () => [appData('Code', 'User', 'mcp.json')],
    projects: (folder) => [join(folder, '.vscode', 'mcp.json')],
    variables: ['${env:VAR}'],
    sseTriesHttp: true,
    callback: { url: () => 'http://127.0.0.1:33418/' },
  },
  // Closed source: third-party descriptions, in which an entry has no `type`.
  windsurf: {
    paths: /\/windsurf\/mcp_config\.json$/,
    users: () => [home('.codeium', 'windsurf', 'mcp_config.json')],
    variables: ['${env:VAR}'],
    sseTriesHttp: true,
  },
  // zed-industries/zed: the settings of a context server, which have no `type`.
  zed: {
    paths: /\/(\.zed|[Zz]ed)\/settings\.json$/,
    users: () => [join(platform.hostFolders.zed(), 'settings.json')],
    projects: (folder) => [join(folder, '.zed', 'settings.json')],
    variables: [],
    timeout: 'seconds',
    sseTriesHttp: true,
  },
};

export const profileOf = (host: ConfigHost | undefined): HostProfile | undefined => host && HOSTS[host];

export interface HostFile {
  readonly path: string;
  /** A project's file came with the folder, so the user may never have seen it. */
  readonly isProjectFile: boolean;
}

/** The user's files and then the project's. In the home folder, a project's file may be the user's own. */
export function usualFiles(host: ConfigHost, folder = process.cwd()): HostFile[] {
  const users = HOSTS[host].users();
  const projects = (HOSTS[host].projects?.(folder) ?? []).filter((path) => !users.some((own) => isSamePath(own, path)));
  return [...new Set([...users, ...projects])].map((path) => ({ path, isProjectFile: projects.includes(path) }));
}
