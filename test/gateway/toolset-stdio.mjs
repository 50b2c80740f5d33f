// Serves a toolset on stdio. Its arguments are the config of the server `crm` and the toolset's options, as JSON.

import { createClientManager } from 'mcp-patchbay';
import { gatewayHandlers, serveGateway } from 'mcp-patchbay/gateway';

const [config, options] = process.argv.slice(2).map((json) => JSON.parse(json));
const manager = createClientManager({ ...gatewayHandlers, confirmation: 'allow' });
await manager.connectServer('crm', config);
await (await serveGateway(manager.toolset(options))).closed;
await manager.close();
