import type { Progress } from '@modelcontextprotocol/sdk/types.js';
import { quoted } from '../../support/text/text.js';
import { checkArgumentNames } from '../arguments/argument-names.js';
import { isFromStdin, withFilesRead } from '../arguments/json-input.js';
import { parsePairs } from '../arguments/pairs.js';
import { impliedArguments, objectIn, objectOnStdin } from '../arguments/stdin-arguments.js';
import { argumentsFrom } from '../arguments/tool-arguments.js';
import { printText, textOfBlock } from '../terminal/content.js';
import { type CommonOptions, invocation, UsageError } from '../terminal/invocation.js';
import { makeSaveFolder, saveBinary } from '../terminal/saved-files.js';
import { terminal } from '../terminal/terminal.js';
import { openServers } from './open-session.js';

export async function call(
  options: CommonOptions & { readonly args?: string[] },
  name: string,
  words: string[],
): Promise<void> {
  const typed = parsePairs(words, 'Argument');
  const { args: [json, moreJson] = [], save } = options;
  if (moreJson !== undefined) throw new UsageError('--args is given twice. Give one JSON object.');
  const isStdinTaken = typed.some(isFromStdin);
  if (isStdinTaken && json === '-') throw new UsageError('Only one argument can come from stdin.');
  const pairs = await withFilesRead(typed);
  const given = json === undefined ? undefined : json === '-' ? await objectOnStdin() : objectIn(json, '--args');
  await makeSaveFolder(save);
  const session = await openServers(options);
  const tool = await session.resolveTool(name);
  const base = given ?? (isStdinTaken ? {} : await impliedArguments(tool.inputSchema, pairs.length > 0));
  const args = argumentsFrom(pairs, tool.inputSchema, base);
  if (!options.allowUnknown) checkArgumentNames(`The tool ${quoted(tool.name)}`, args, tool.inputSchema);

  let label = `Calling ${tool.name}`;
  const onProgress = ({ progress, total, message = '' }: Progress): void => {
    // A count without a total is left out if there is a message, such as a task's status.
    const amount = total ? `${Math.floor((100 * progress) / total)}%` : message ? '' : progress;
    label = `Calling ${tool.name}: ${amount} ${session.redactedText(tool.server, message)}`;
  };
  const params = { tool: { name: tool.name, server: tool.server, originalName: tool.originalName }, args };
  const calling = session.run('callTool', params, { onProgress });
  const result = await session.starting(calling, () => label);

  const content = [];
  for (const block of Array.isArray(result.content) ? result.content : [])
    content.push(await saveBinary(block, save, tool.name));

  if (result.isError) invocation.fail();
  if (options.json) return terminal.json(save === undefined ? result : { ...result, content });
  const texts = content.map(textOfBlock);
  if (result.isError) return terminal.error(texts.join('\n') || `${quoted(tool.name)} failed, and did not say why.`);
  for (const block of texts) printText(block);
  if (texts.length === 0 && result.structuredContent !== undefined) terminal.json(result.structuredContent);
}
