import { existsSync } from 'node:fs';
import { join, resolve } from 'node:path';
import envPaths from 'env-paths';
import type { CommonOptions } from '../terminal/invocation.js';

export const PROJECT_FILES = ['.mcp.json', 'mcp.json'] as const;

const folders = (): { data: string; config: string } => envPaths('patchbay', { suffix: '' });

export const stateDirOf = ({ stateDir }: CommonOptions): string => resolve(stateDir || folders().data);

/** The config for folders that have none of their own. */
export const userFile = (): string => join(folders().config, 'mcp.json');

export const projectFile = (): string | undefined =>
  PROJECT_FILES.map((name) => resolve(name)).find((path) => existsSync(path));
