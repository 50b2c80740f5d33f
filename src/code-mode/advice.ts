import { plainSpelling } from '../support/text/suggest.js';
import type { Program } from './messages.js';
import { pathOf } from './program-result.js';

// What an error tells a model, so that it can mend its program in one try.

const MAX_PATHS = 5;
const RESULT_MEMBER = /\.(content\??[.[]|structuredContent\b)/;

const ONLY_BUILT_INS =
  "A program has only the language's built-ins, `console` and `tools`: no modules, files, network, environment or timers.";
const HOW_TO_CALL = 'Call a tool as `await tools[server][tool](args)`, with the names that find_tools gives.';
export const NO_IMPORTS = `Remove the import. ${ONLY_BUILT_INS} ${HOW_TO_CALL}`;

/** What to write in place of a path that is no tool. */
export const pathAdvice = (written: string, names: Program['names']): string =>
  spellingAdvice(written, names) || `${ONLY_BUILT_INS} ${HOW_TO_CALL}`;

/** The name in the engine's message for a variable that does not exist. */
export const missingVariableIn = (text: string): string | undefined => /'([\w$]+)' is not defined/.exec(text)?.[1];

/** Models know MCP's `result.content[0].text`, and expect it of a call. */
export function withResultAdvice(message: string, source: string): string {
  const isUnwrapping = /^TypeError: (cannot read property|not a function)/.test(message) && RESULT_MEMBER.test(source);
  return isUnwrapping
    ? `${message}. A call gives its structured result or its text itself, with no MCP wrapper.`
    : message;
}

/**
 * How to call the tools that `written` may mean, such as `shop.sayIt` or `tools.mcp__shop__say_it`. It is empty if there
 * are none. The tool is not called, since a server that has yet to list its tools may have the one that was meant.
 */
export function spellingAdvice(written: string, names: Program['names']): string {
  const parts = written.split(/\.|__/);
  const endings = new Set(parts.map((_, index) => plainSpelling(parts.slice(index).join(''))));
  const withServer: string[] = [];
  const alone: string[] = [];
  for (const [server, tools] of names) {
    for (const tool of tools) {
      if (endings.has(plainSpelling(server + tool))) withServer.push(pathOf(server, tool));
      else if (endings.has(plainSpelling(tool))) alone.push(pathOf(server, tool));
    }
  }
  const calls = (withServer.length > 0 ? withServer : alone)
    .slice(0, MAX_PATHS)
    .map((path) => `\`await ${path}(args)\``);
  return calls.length > 0 ? `Write ${calls.join(' or ')}.` : '';
}
