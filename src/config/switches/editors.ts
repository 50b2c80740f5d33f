import { readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { tryOrNothing } from '../../contracts/errors.js';
import { appData, home } from '../host-paths.js';
import { member } from '../sections.js';
import { canonical, listFolder, projectFolders } from './folders.js';
import { allowList, denyList } from './server-lists.js';
import { offIf, offIfListed, type SettingsFile, type Switch, type SwitchContext, textsIn } from './switch.js';

// VS Code, and Cursor, which is built on it, keep their toggles in a database for the user and one for each folder.

type Editor = 'Code' | 'Cursor';

const globalDatabase = (editor: Editor): string => appData(editor, 'User', 'globalStorage', 'state.vscdb');

/** A folder's state databases. Their names do not follow from its path, and a recreated folder gets a new one. */
function workspaceDatabases(editor: Editor, folder: string): string[] {
  const wanted = canonical(folder);
  // Throws if the storage belongs to an empty window, or to a remote folder.
  const folderOf = (storage: string): string => {
    const described: unknown = JSON.parse(readFileSync(join(storage, 'workspace.json'), 'utf8'));
    return canonical(fileURLToPath(String(member(described, 'folder'))));
  };
  return listFolder(appData(editor, 'User', 'workspaceStorage'))
    .filter((storage) => tryOrNothing(() => folderOf(storage)) === wanted)
    .map((storage) => join(storage, 'state.vscdb'));
}

async function statesOf({ readState }: SwitchContext, files: string[], key: string): Promise<SettingsFile[]> {
  return Promise.all(files.map(async (file) => ({ file, root: await readState(file, key) })));
}

/** `prefix` starts the ids of one config file's servers. The workspace's toggle overrides the user's. */
export async function vscodeToggles(context: SwitchContext, prefix: string): Promise<Switch[]> {
  const databases = [...workspaceDatabases('Code', context.folder), globalDatabase('Code')];
  const states = await statesOf(context, databases, 'mcp.enablement');
  const toggles = states.map(({ file, root }) => ({
    file,
    isOn: new Map((Array.isArray(root) ? root : []).filter(Array.isArray).map(([id, isOn]) => [id, isOn])),
  }));
  return [
    (server) => {
      const toggle = toggles.find(({ isOn }) => isOn.has(prefix + server));
      return toggle?.isOn.get(prefix + server) === false ? { offBy: toggle.file } : undefined;
    },
  ];
}

export async function vscodeSwitches(context: SwitchContext): Promise<Switch[]> {
  const settings = await context.read([
    appData('Code', 'User', 'settings.json'),
    join(context.folder, '.vscode', 'settings.json'),
  ]);
  return [
    ...(await vscodeToggles(context, context.isProjectFile ? 'mcp.config.ws0.' : 'mcp.config.usrlocal.')),
    ...settings.flatMap(({ file, root }) => [
      offIf(file, () => member(root, 'chat.mcp.access') === 'none' || member(root, 'chat.mcp.enabled') === false),
      denyList(file, member(root, 'chat.mcp.deniedServers')),
      allowList(file, member(root, 'chat.mcp.allowedServers')),
    ]),
  ];
}

export async function cursorSwitches(context: SwitchContext): Promise<Switch[]> {
  const { folder, isProjectFile, read } = context;
  const prefix = isProjectFile ? `project-0-${basename(folder)}-` : 'user-';
  const states = [
    ...(await statesOf(context, [globalDatabase('Cursor')], 'cursor/disabledGlobalMcpServers')),
    ...(await statesOf(context, workspaceDatabases('Cursor', folder), 'cursor/disabledMcpServers')),
  ];
  // Cursor's command line tool has a list of its own, in a folder named after the project's path.
  const slugs = projectFolders(folder).map((one) => one.match(/[a-z\d]+/gi)?.join('-') ?? '');
  const lists = await read(slugs.map((slug) => home('.cursor', 'projects', slug, 'mcp-disabled.json')));
  const namesIn = (ids: unknown): string[] =>
    textsIn(ids).flatMap((id) => (id.startsWith(prefix) ? id.slice(prefix.length) : []));
  return [
    ...states.map(({ file, root }) => offIfListed(file, namesIn(root))),
    ...lists.map(({ file, root }) => offIfListed(file, textsIn(root))),
  ];
}
