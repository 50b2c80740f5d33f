// Follows a server whose tools change while it runs.
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { createClientManager } from 'mcp-patchbay';
import { firstValueFrom } from 'rxjs';

const server = new McpServer({ name: 'shop', version: '1.0.0' });
const done = () => ({ content: [] });
const signIn = server.registerTool('sign_in', { description: 'Signs in.' }, done);

const manager = createClientManager({ confirmation: 'allow' });
manager.toolChanges$.subscribe({
  next({ server: name, added, removed, updated }) {
    for (const [verb, tools] of Object.entries({ added, removed, updated })) {
      for (const tool of tools) console.log(`${name} ${verb} ${tool.name}`);
    }
  },
  complete: () => console.log('closed'),
});
await manager.connectServer('shop', { type: 'in-memory', server });

// The server sends a list_changed notification for each of these, and the manager lists again once.
const checkOut = server.registerTool('check_out', { description: 'Pays for the basket.' }, done);
signIn.remove();
await firstValueFrom(manager.toolChanges$);

checkOut.update({ description: 'Pays for the basket, and sends a receipt.' });
await firstValueFrom(manager.toolChanges$);

await manager.close();
