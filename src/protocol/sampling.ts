import type { SamplingMessage } from '@modelcontextprotocol/sdk/types.js';
import { INVALID_PARAMS } from '../contracts/protocol.js';
import { quoted } from '../support/text/text.js';
import { RpcError } from '../rpc/rpc-error.js';

/** Model providers require that each tool use is answered by the next message, which holds nothing else. */
export function checkToolResults(messages: readonly SamplingMessage[]): void {
  const invalid = (problem: string): RpcError => new RpcError(INVALID_PARAMS, `Invalid sampling request: ${problem}`);
  let uses: string[] = [];
  for (const blocks of [...messages.map(({ content }) => [content].flat()), []]) {
    const results = blocks.flatMap((block) => (block.type === 'tool_result' ? block.toolUseId : []));
    if (results.length > 0 && results.length < blocks.length)
      throw invalid('tool results are mixed with other content');
    const answered = new Set(results);
    const unanswered = uses.find((id) => !answered.has(id));
    if (unanswered !== undefined) throw invalid(`the tool use ${quoted(unanswered)} has no result`);
    uses = blocks.flatMap((block) => (block.type === 'tool_use' ? block.id : []));
  }
}
