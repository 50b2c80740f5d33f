import { execFileSync } from 'node:child_process';
import { mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/** Packs the project once, for all the tests of the package. */
export default function pack({ provide }) {
  const folder = mkdtempSync(join(tmpdir(), 'patchbay-pack-'));
  execFileSync('npm', ['pack', '--pack-destination', folder], { stdio: 'pipe' });
  provide('tarball', join(folder, readdirSync(folder)[0]));
  return () => rmSync(folder, { recursive: true });
}
