import { inject, injectable } from 'inversify';
import { CallPipeline } from './call-pipeline.js';
import { Clients } from './clients.js';
import { Directory } from './directory.js';
import { Publisher } from './publisher.js';
import { Resources } from './resources.js';
import { Roster } from './roster.js';
import { Scripts } from './scripts.js';
import { Startup } from './startup.js';
import { Streams } from './streams.js';
import { ToolSearch } from './tool-search.js';
import { Upkeep } from './upkeep.js';

/** The services behind one `ClientManager`, which keeps them out of its users' reach. */
@injectable()
export class Services {
  constructor(
    /** Which servers are registered. */
    @inject(Roster) readonly roster: Roster,
    @inject(Startup) readonly startup: Startup,
    @inject(Scripts) readonly scripts: Scripts,
    @inject(Upkeep) readonly upkeep: Upkeep,
    /** What they offer. */
    @inject(Publisher) readonly publisher: Publisher,
    @inject(Directory) readonly directory: Directory,
    @inject(Resources) readonly resources: Resources,
    @inject(ToolSearch) readonly search: ToolSearch,
    /** How they are used and observed. */
    @inject(CallPipeline) readonly pipeline: CallPipeline,
    @inject(Clients) readonly clients: Clients,
    @inject(Streams) readonly streams: Streams,
  ) {}
}
