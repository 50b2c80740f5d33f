import { basename, resolve } from 'node:path';
import { isSamePath } from '../../support/process/paths.js';
import { workspaceOf } from '../dialects.js';
import { type ConfigHost, usualFiles } from '../hosts.js';
import { claudeProjectOf, sectionsOf } from '../sections.js';
import { claudeCodeSwitches } from './claude-code.js';
import { copilotSwitches } from './copilot.js';
import { cursorSwitches, vscodeSwitches, vscodeToggles } from './editors.js';
import { locationOf } from './folders.js';
import { geminiLists, geminiSwitches } from './gemini.js';
import { gooseSwitches } from './goose.js';
import { codexSwitches, crushSwitches, opencodeSwitches, zedSwitches } from './layered-entries.js';
import { settingsReader } from './settings-reader.js';
import { namesUnder, offIfListed, type Switch, type SwitchContext } from './switch.js';

export interface ParseOptions {
  readonly workspace?: string;
  readonly host?: ConfigHost;
  readonly env?: Readonly<Record<string, string | undefined>>;
  readonly maxBytes?: number;
  /** Called for each file that the result depends on, before it is read. */
  readonly beforeRead?: (path: string) => Promise<void>;
}

/** Hosts that can disable a server from outside its entry. The others have only a flag in the entry. */
const HOST_SWITCHES = new Map<ConfigHost, (context: SwitchContext) => Promise<Switch[]>>([
  ['claude-code', claudeCodeSwitches],
  ['codex', codexSwitches],
  ['copilot', copilotSwitches],
  ['crush', crushSwitches],
  ['cursor', cursorSwitches],
  ['gemini', geminiSwitches],
  ['goose', gooseSwitches],
  ['opencode', opencodeSwitches],
  ['vscode', vscodeSwitches],
  ['zed', zedSwitches],
]);

/**
 * The rules that disable or filter a file's servers from outside their entries: the file's own lists, and the settings
 * of each host that reads a file at this path. With `host`, only that host's settings are read.
 */
export async function switchesFor(
  path: string,
  root: Record<string, unknown>,
  { workspace, host, beforeRead }: ParseOptions & { readonly workspace: string },
): Promise<{ switches: Switch[]; warnings: string[] }> {
  const own = { file: resolve(path), root };
  const isShared = host === undefined && basename(path) === '.mcp.json';
  const warnings: string[] = [];
  // Several hosts read `.mcp.json`. An unreadable settings file of one, which may not even be in use, is skipped unless
  // it mentions one of the servers.
  const canSkip = (reason: string, text: string): boolean => {
    const names = sectionsOf(root, workspace).flatMap(({ entries }) => entries.map(([name]) => name));
    if (!isShared || names.some((name) => text.includes(`"${name}"`) || text.includes(`mcp__${name}`))) return false;
    warnings.push(`${reason} No server is switched off by it.`);
    return true;
  };
  const reader = settingsReader(own, canSkip, beforeRead);
  const [location, project] = [locationOf(path), workspaceOf(path)];
  const switches = [
    ...geminiLists(own),
    offIfListed(own.file, namesUnder(claudeProjectOf(root, workspace), 'disabledMcpServers')),
  ];

  for (const [candidate, switchesOf] of HOST_SWITCHES) {
    if (host !== undefined && host !== candidate) continue;
    const usual = usualFiles(candidate, project).find(
      (file) => isSamePath(basename(file.path), basename(path)) && locationOf(file.path) === location,
    );
    if (!usual) continue;
    const { isProjectFile } = usual;
    switches.push(...(await switchesOf({ ...reader, isProjectFile, folder: isProjectFile ? project : workspace })));
  }
  // VS Code offers the servers of this file too.
  const inProject = { ...reader, isProjectFile: true, folder: project };
  if (isShared) switches.push(...(await vscodeToggles(inProject, 'workspace-dot-mcp.0.')));
  return { switches, warnings };
}
