import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, it } from 'vitest';
import { projectRoot } from '../support/index.js';
import { manifest, specifierOf, subpaths } from './support.js';

const DECLARATION = /^(?:export )?(?:declare )?(?:abstract )?(?:class|const|function|interface|type) (\w+)/;
/** Users get a manager from a container, and never build its services. */
const INTERNAL_MEMBER = /^ +(#private|constructor\(services: ViewServices.*\));\n/gm;

/** A declaration file's own declarations, the names that it takes from others, and those that it exports. */
function parse(file) {
  const text = readFileSync(file, 'utf8')
    .replace(/^ *\/\*\*[^]*?\*\/\n/gm, '')
    .replace(INTERNAL_MEMBER, '');
  const [declared, borrowed, exported] = [new Map(), new Map(), []];
  for (const statement of text.split(/\n(?=[a-z])/)) {
    const [, all] = /^export (?:type )?\* from '(.*)\.js'/.exec(statement) ?? [];
    const whole = all && join(dirname(file), `${all}.d.ts`);
    for (const other of whole ? parse(whole).exported : []) {
      borrowed.set(other, whole);
      exported.push(other);
    }
    const [, list, from] =
      /^(?:import|export) (?:type )?\{([^}]*)\}(?: from '(\.[^']*)'| from |;)/.exec(statement) ?? [];
    const [, name] = DECLARATION.exec(statement) ?? [];
    if (name)
      declared.set(name, (declared.get(name) ?? '') + `${statement.replace(/^(export )?(declare )?/, '').trim()}\n`);
    const names = list?.replaceAll('type ', '').match(/\w+/g) ?? [];
    for (const other of from ? names : []) borrowed.set(other, join(dirname(file), from.replace(/\.js$/, '.d.ts')));
    if (statement.startsWith('export')) exported.push(...(name ? [name] : names));
  }
  return { declared, borrowed, exported };
}

/** Adds a declaration to `found`, and then those that it mentions. */
function gather(file, name, found) {
  const { declared, borrowed } = parse(file);
  const text = declared.get(name);
  if (!text) return borrowed.has(name) && gather(borrowed.get(name), name, found);
  if (found.has(text)) return;
  found.add(text);
  for (const word of new Set(text.match(/\w+/g)))
    if (declared.has(word) || borrowed.has(word)) gather(file, word, found);
}

// After an intended change: npm run test:package -- public-api --update
it('matches the checked-in list of the public API', async () => {
  const found = new Set();
  const entries = subpaths.map((subpath) => {
    const file = join(projectRoot, manifest.exports[subpath].types);
    const names = [...new Set(parse(file).exported)].sort((a, b) => (a < b ? -1 : 1));
    for (const name of names) gather(file, name, found);
    return `# ${specifierOf(subpath)}\n\n${names.join('\n')}\n\n`;
  });
  const declarations = [...found].sort((a, b) => (a < b ? -1 : 1));
  await expect(`${entries.join('')}# Declarations\n\n${declarations.join('\n')}`).toMatchFileSnapshot('public-api.txt');
});
