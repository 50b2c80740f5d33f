// Runs the official conformance suite's client scenarios on client.ts, for each revision's requirement set.
//
//   npm run conformance                  all of them
//   npm run conformance -- auth/scope    those whose name contains the text
//
// The suite's own `--requirements` starts some forty clients at once, which upsets its timed scenarios on a small
// machine, and overlooks a client that crashes. So the same sets are run here a few at a time, and a crash fails.
import { execFile, execSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { fileURLToPath } from 'node:url';

const REVISIONS = ['2025-11-25', '2026-07-28'];
const here = (path: string) => fileURLToPath(new URL(path, import.meta.url));
const suite = (path: string) => here(`node_modules/@modelcontextprotocol/conformance/${path}`);
const [filter = ''] = process.argv.slice(2);

function scenariosOf(revision: string) {
  const text = readFileSync(suite(`requirements/${revision}.yaml`), 'utf8');
  const required = /^client:\n((?:[ #].*\n)+)/m.exec(text)?.[1] ?? '';
  return [
    ...[...required.matchAll(/^ +- (\S+)/gm)].map(([, name]) => ({ name, isRequired: true })),
    ...[...text.matchAll(/scenario: (\S+)\s+leg: client/g)].map(([, name]) => ({ name, isRequired: false })),
  ].filter(({ name }) => name.includes(filter));
}

function run(name: string, revision: string): Promise<{ hasPassed: boolean; output: string }> {
  const command = `"${process.execPath}" --import tsx test/conformance/client.ts`;
  const options = ['--command', command, '--scenario', name, '--spec-version', revision, '--timeout', '60000'];
  return new Promise((resolve) => {
    const args = [suite('dist/index.js'), 'client', '--force', ...options];
    execFile(process.execPath, args, { cwd: here('../..') }, (error, stdout, stderr) =>
      resolve({ hasPassed: !error && /Passed: [1-9]/.test(stderr), output: stdout + stderr }),
    );
  });
}

if (Number.parseInt(process.versions.node, 10) < 22) {
  console.error(`The conformance suite needs Node 22 or later, and this is ${process.version}.`);
  process.exit(2);
}
if (!existsSync(suite('package.json'))) execSync('npm ci --no-audit --no-fund', { cwd: here('.'), stdio: 'inherit' });

const results = [];
const queue = REVISIONS.flatMap((revision) => scenariosOf(revision).map((scenario) => ({ ...scenario, revision })));
async function work() {
  for (let next = queue.shift(); next; next = queue.shift()) {
    const { hasPassed, output } = await run(next.name, next.revision);
    console.log(
      `${hasPassed ? 'pass' : 'FAIL'}  ${next.revision}  ${next.name}${next.isRequired ? '' : ' (unscored)'}`,
    );
    if (!hasPassed) console.log(output);
    results.push({ ...next, hasPassed });
  }
}
await Promise.all(Array.from({ length: Math.min(availableParallelism(), 4) }, work));

function score(revision: string, isRequired: boolean) {
  const all = results.filter((result) => result.revision === revision && result.isRequired === isRequired);
  return `${all.filter(({ hasPassed }) => hasPassed).length} of ${all.length}`;
}
for (const revision of REVISIONS) {
  console.log(`${revision}: ${score(revision, true)} required, ${score(revision, false)} unscored`);
}
const hasFailed = results.length === 0 || results.some(({ isRequired, hasPassed }) => isRequired && !hasPassed);
process.exitCode = hasFailed ? 1 : 0;
