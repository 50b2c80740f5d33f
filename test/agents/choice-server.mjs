// A stdio server whose schema has integers that a number cannot hold. It answers with the arguments' own JSON text.
import { serveJsonTexts } from './json-text-server.mjs';

const ID = '1234567890123456789';
const schema = `{"type":"object","$defs":{"id":{"type":"integer","const":${ID}}},"properties":{
  "typed":{"type":"integer","enum":[${ID}]},"untyped":{"enum":[${ID}]},"mixed":{"type":"integer","enum":[${ID},5]},
  "fixed":{"$ref":"#/$defs/id"},"after":{"type":"integer","minimum":${ID},"default":${ID}}}}`.replaceAll('\n', '');

await serveJsonTexts({
  'tools/list': () => `{"tools":[{"name":"close","inputSchema":${schema}}]}`,
  'tools/call': (line) => JSON.stringify({ content: [{ type: 'text', text: /"arguments":(\{.*?\})/.exec(line)[1] }] }),
});
