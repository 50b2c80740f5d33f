// What a toolset should show, worked out from the documented rules. It shares no code with the package.

import { marker, toolsOf } from './catalogue.mjs';

const DEFAULT_HINTS = { readOnlyHint: false, destructiveHint: true, idempotentHint: false, openWorldHint: true };

export const respelled = (name) => name.replace(/[^\w-]+/g, '_');
export const qualified = ({ server, originalName }) => `${server}__${originalName}`;

/** A condition that is left out holds for any name. */
function fits(globs, ...names) {
  if (globs === undefined) return true;
  const patternOf = (glob) => new RegExp(`^${glob.replaceAll('.', '\\.').replaceAll('*', '.*').replaceAll('?', '.')}$`);
  return [globs].flat().some((glob) => names.some((name) => name !== undefined && patternOf(glob).test(name)));
}

function hintsOf({ server, annotations }, trustedServers) {
  if (!fits(trustedServers, server)) return DEFAULT_HINTS;
  const implied = annotations?.readOnlyHint && { destructiveHint: false, idempotentHint: true };
  return { ...DEFAULT_HINTS, ...annotations, ...implied };
}

function matches({ server, tool: globs, annotations = {} }, tool, names, trustedServers) {
  const hints = hintsOf(tool, trustedServers);
  const hasHints = Object.entries(annotations).every(([hint, value]) => hints[hint] === value);
  return fits(server, tool.server) && fits(globs, ...names) && hasHints;
}

/** An exclusion or an override holds under any name: the server's, the manager's or the parent's. */
const allNamesOf = (tool) => [tool.originalName, tool.exposedName, tool.name];

function overridden(tool, own) {
  const bind = Object.assign({}, ...own.map((override) => override.bind));
  return {
    ...tool,
    description: own.findLast((override) => override.description)?.description ?? tool.description,
    examples: [...own.flatMap((override) => override.examples ?? []), ...tool.examples],
    bind: { ...bind, ...tool.bind },
    boundTwice: [...tool.boundTwice, ...Object.keys(bind).filter((key) => key in tool.bind)],
  };
}

/** A name that an override gives is taken in the whole set, and among its server's own names, whatever is listed. */
function named(tool, own, { overrides, earlier, chosenName }) {
  // A view calls its tools by their original names.
  if (!tool.isForModels) return {};
  const isGiven = (name, among) => among.findLast((one) => one.name === name)?.server === tool.server;
  // Where a parent has given this tool's own name to another, a rename means that other tool.
  const name = own.findLast((one) => one.name && (one.tool === tool.name || !isGiven(one.tool, earlier)))?.name;
  if (name) return { name, localName: name, givenName: name };
  if (!overrides.some((one) => one.name === tool.name) && !isGiven(tool.localName, overrides)) return {};
  return { name: chosenName(tool), localName: chosenName(tool), givenName: undefined };
}

function narrowed(tools, { include, exclude = [], overrides, trustedServers, ...naming }) {
  const isIncluded = (tool) =>
    include?.some((selector) => matches(selector, tool, [tool.originalName, tool.givenName], trustedServers)) ?? true;
  const isExcluded = (tool) => exclude.some((selector) => matches(selector, tool, allNamesOf(tool), trustedServers));
  return tools
    .filter((tool) => isIncluded(tool) && !isExcluded(tool))
    .map((tool) => {
      const own = overrides.filter((override) => matches(override, tool, allNamesOf(tool), []));
      return { ...overridden(tool, own), ...named(tool, own, { overrides, ...naming }) };
    });
}

/**
 * The tools that the last of `levels` shows, each level being a toolset of the one before. `exposed` has the manager's
 * names, and `chosenName(depth, tool)` gives the new name of a tool whose own an override has taken: any unique one will do.
 */
export function shownTools(levels, exposed, edits, chosenName) {
  let tools = exposed.map(({ name, server, originalName }) => {
    const { description, annotations, inputSchema, _meta } = toolsOf(server, edits).find(
      (t) => t.name === originalName,
    );
    const isForModels = _meta?.ui.visibility === undefined;
    const offered = Object.keys(inputSchema.properties);
    const names = { name, originalName, exposedName: name, localName: originalName };
    return { ...names, server, description, annotations, isForModels, offered, examples: [], bind: {}, boundTwice: [] };
  });
  let trustedServers = [];
  for (const [depth, level] of levels.entries()) {
    trustedServers = level.trustedServers ?? trustedServers;
    const earlier = levels.slice(0, depth).flatMap(({ overrides }) => overrides);
    tools = narrowed(tools, { ...level, trustedServers, earlier, chosenName: (tool) => chosenName(depth, tool) });
  }
  return tools.map((tool) => ({
    ...tool,
    isRenamed: tool.name !== tool.exposedName || tool.localName !== tool.originalName,
    parameters: tool.offered.filter((key) => !(key in tool.bind)),
    isCallable:
      tool.boundTwice.length === 0 &&
      Object.entries(tool.bind).every(([key, kind]) => tool.offered.includes(key) && ['value', 'async'].includes(kind)),
  }));
}

/** Until a server has listed, it is shown if each level names it or takes all its tools, and none leaves it out. */
export function showsUnlisted(levels, server) {
  const isWhole = (selector) => selector.tool === undefined && selector.annotations === undefined;
  const onServer = (selectors) => selectors?.filter((selector) => fits(selector.server, server));
  return levels.every(({ include, exclude = [] }) => {
    const isNamed = include?.some((selector) => [selector.server].flat().includes(server));
    const takesAll = (onServer(include)?.some(isWhole) ?? true) && onServer(exclude).length === 0;
    return takesAll || (isNamed && !onServer(exclude).some(isWhole));
  });
}

/** The words that would give away a hidden server or tool, a replaced description or a bound parameter. */
export function secretWords(exposed, shown, servers, hiddenServers) {
  const wordsOf = ({ name, server, originalName }, description, parameters) => [
    name,
    originalName,
    description,
    ...parameters.flatMap((key) => [key, marker(key, server, originalName)]),
  ];
  const visible = [
    ...servers,
    ...shown.flatMap((tool) => [qualified(tool), respelled(qualified(tool))]),
    ...shown.flatMap((tool) => wordsOf(tool, tool.description, tool.parameters)),
    // The error of a binding that fails names the parameter.
    ...shown.flatMap((tool) => (tool.isCallable ? [] : Object.keys(tool.bind))),
  ];
  const all = exposed.flatMap((tool) =>
    wordsOf(tool, marker('about', tool.server, tool.originalName), Object.keys(tool.inputSchema.properties)),
  );
  const ofServers = hiddenServers.flatMap((server) => [server, marker('', server)]);
  return [...new Set([...all, ...ofServers])].filter((word) => !visible.some((text) => text.includes(word)));
}
