// An application as Nest's own templates compile it: injection by type, with emitDecoratorMetadata.
import { Controller, Get, Injectable, Module } from '@nestjs/common';
import { HealthCheckService, TerminusModule } from '@nestjs/terminus';
import { ClientManager, type ConfirmationRequest, type ToolChange } from 'mcp-patchbay';
import { McpConfirmation, McpHealthIndicator, McpModule, OnToolChange } from 'mcp-patchbay/nestjs';

@Injectable()
export class ToolLog {
  readonly added: string[] = [];

  @OnToolChange()
  note(change: ToolChange) {
    this.added.push(...change.added.map(({ name }) => name));
  }
}

@Injectable()
@McpConfirmation()
export class KnownToolsOnly {
  constructor(private readonly log: ToolLog) {}

  async requestConfirmation({ toolName }: ConfirmationRequest) {
    return this.log.added.includes(toolName);
  }
}

@Controller()
export class AppController {
  constructor(
    private readonly manager: ClientManager,
    private readonly health: HealthCheckService,
    private readonly mcp: McpHealthIndicator,
  ) {}

  @Get()
  async report() {
    const results = ['local', 'remote'].map((server) => this.manager.executeTool('echo', { text: server }, { server }));
    const { status } = await this.health.check([() => this.mcp.check()]);
    return { status, content: (await Promise.all(results)).flatMap(({ content }) => content) };
  }
}

@Module({
  imports: [
    TerminusModule,
    McpModule.forRoot({ mode: 'strict', servers: { local: { script: 'fast-server.mjs' } } }),
    McpModule.forFeature({ servers: { remote: { url: String(process.env.REMOTE_URL) } } }),
  ],
  controllers: [AppController],
  providers: [ToolLog, KnownToolsOnly],
})
export class AppModule {}
