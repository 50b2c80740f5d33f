import { spawnSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { projectRoot, tempDir } from '../support/index.js';

/** What the real compiler says of some files under `strict`. They can import the package's source. */
export function compile(files: Record<string, string>) {
  const folder = tempDir();
  const compilerOptions = {
    ...{ strict: true, noEmit: true, skipLibCheck: true, experimentalDecorators: true, module: 'nodenext' },
    ...{ types: ['node'], typeRoots: [join(projectRoot, 'node_modules/@types')] },
    paths: {
      'mcp-patchbay': [join(projectRoot, 'src/index.ts')],
      'mcp-patchbay/nestjs': [join(projectRoot, 'src/nestjs/index.ts')],
    },
  };
  const settings = { 'tsconfig.json': JSON.stringify({ compilerOptions }), 'package.json': '{"type":"module"}' };
  for (const [name, text] of Object.entries({ ...files, ...settings })) writeFileSync(join(folder, name), text);
  const tsc = join(projectRoot, 'node_modules/typescript/bin/tsc');
  const { stdout, stderr } = spawnSync(process.execPath, [tsc, '--pretty', 'false'], { cwd: folder, encoding: 'utf8' });
  const output = stdout + stderr;
  const linesOf = (name) => [
    ...new Set([...output.matchAll(RegExp(`^${name}\\((\\d+),`, 'gm'))].map(([, line]) => +line)),
  ];
  return { output, linesOf };
}
