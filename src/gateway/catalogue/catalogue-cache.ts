import type { RegisteredTool } from '../../contracts/events.js';
import { EventNames } from './event-names.js';
import type { ViewIndex } from './view-index.js';

/** What requests share if their providers list the same things. It holds no provider, since that may be one user's. */
export class CatalogueCache {
  started: Promise<void> | undefined;
  /** The results of `resolveTool`, so that a repeated call is routed synchronously. */
  resolved = new Map<string, RegisteredTool>();
  views: Promise<ViewIndex> | undefined;
  /** By extension id, the server that was chosen among those that declare it. */
  readonly chosenServers = new Map<string, string>();
  readonly eventNames = new EventNames();
  hasListedSkills = false;

  /** `createdAt` is when the gateway began to serve the manager, by `performance.now()`. */
  constructor(readonly createdAt: number) {}

  forgetTools(): void {
    this.resolved = new Map();
    this.views = undefined;
  }
}
