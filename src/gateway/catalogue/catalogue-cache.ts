import type { RegisteredTool } from '../../contracts/events.js';

/** The tools of the servers that have MCP Apps views. */
export interface ViewIndex {
  /** The tools that views may call, by original name. */
  readonly callable: Map<string, RegisteredTool[]>;
  /** The tools that only views may call, by qualified name. */
  readonly appOnly: Map<string, RegisteredTool>;
  readonly serversByUri: Map<string, string>;
}

/** What requests share if their providers list the same things. It holds no provider, since that may be one user's. */
export class CatalogueCache {
  started: Promise<void> | undefined;
  /** The results of `resolveTool`, so that a repeated call is routed synchronously. */
  resolved = new Map<string, RegisteredTool>();
  views: Promise<ViewIndex> | undefined;
  /** By extension id, the server that was chosen among those that declare it. */
  readonly chosenServers = new Map<string, string>();

  /** `createdAt` is when the gateway began to serve the manager, by `performance.now()`. */
  constructor(readonly createdAt: number) {}

  forgetTools(): void {
    this.resolved = new Map();
    this.views = undefined;
  }
}
