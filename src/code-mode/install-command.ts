import { existsSync } from 'node:fs';
import { basename, dirname, join, sep } from 'node:path';
import { fileURLToPath } from 'node:url';
import { platform } from '../support/platform/index.js';

/** With the versions of `peerDependencies`, in a form that needs no quoting in a shell. */
const PEERS = { 'quickjs-emscripten-core': '0.32', '@jitl/quickjs-wasmfile-release-sync': '0.32', sucrase: '3' };

/** The command that installs code mode's peers where this copy of the package will find them, from any folder. */
export function installCommand(): string {
  const folder = installFolder(dirname(fileURLToPath(import.meta.url)));
  const has = (file: string): boolean => existsSync(join(folder, file));
  const pinned = Object.entries(PEERS)
    .map(([name, version]) => `${name}@${version}`)
    .join(' ');
  if (has('.pnpm')) return `pnpm add -g ${pinned}`;
  if (has('pnpm-lock.yaml')) return `pnpm add ${pinned} --dir ${forShell(folder)}`;
  if (has('yarn.lock')) return `yarn --cwd ${forShell(folder)} add ${pinned}`;
  // A stray package.json must not make a global folder pass for a project, from which npm removes what is not listed.
  const isGlobal = has('patchbay.cmd') || (basename(folder) === 'lib' && has('../bin/patchbay'));
  // A project, or the folder in which npx keeps the package. There npm checks the peers' versions itself.
  if (has('package.json') && !isGlobal)
    return `npm install ${Object.keys(PEERS).join(' ')} --prefix ${forShell(folder)}`;
  // Global packages are in <prefix>/lib/node_modules, or <prefix>\node_modules on Windows.
  return `npm install -g ${pinned} --prefix ${forShell(basename(folder) === 'lib' ? dirname(folder) : folder)}`;
}

/** The folder of the outermost `node_modules` or `.pnpm`, or else the package's own, as when it is linked. */
function installFolder(from: string): string {
  const [outside, inside] = from.split(/[\\/](?:node_modules|\.pnpm)[\\/]/);
  if (inside !== undefined) return outside || sep;
  return existsSync(join(from, 'package.json')) || dirname(from) === from ? from : installFolder(dirname(from));
}

function forShell(path: string): string {
  return /^[\w/.@:-]+$/.test(path) ? path : platform.quotePath(path);
}
