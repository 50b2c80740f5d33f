import { Controller, Inject, type OnModuleDestroy, Query, Sse } from '@nestjs/common';
import { type ClientManager, TenantPool, WebQuestions } from 'mcp-patchbay';
import { map, merge, Observable, ReplaySubject, takeUntil } from 'rxjs';
import { CallLog } from './call-log.js';
import { isPending } from './policy.js';
import { User } from './user.js';

@Controller()
export class EventsController implements OnModuleDestroy {
  private readonly stopping = new ReplaySubject<void>();

  constructor(
    @Inject(TenantPool) private readonly pool: TenantPool,
    @Inject(CallLog) private readonly log: CallLog,
    @Inject(WebQuestions) private readonly questions: WebQuestions,
  ) {}

  @Sse('events')
  events(@User() user: string, @Query('types') types: unknown = 'tools,approvals') {
    return this.withManager(user, (manager) => {
      const streams: Record<string, Observable<object>> = {
        tools: manager.toolChanges$,
        servers: manager.servers$,
        approvals: manager.deferredCalls.watch().pipe(map((calls) => calls.filter(isPending))),
        calls: this.log.watch(user, manager),
        questions: this.questions.watch(user),
      };
      const wanted = Object.entries(streams).filter(([type]) => String(types).split(',').includes(type));
      return merge(...wanted.map(([type, stream]) => stream.pipe(map((data) => ({ type, data })))));
    }).pipe(takeUntil(this.stopping));
  }

  // Before McpModule waits for work in progress. Pages then reconnect to another replica.
  onModuleDestroy() {
    this.stopping.next();
  }

  /** Keeps the user's manager open while the stream is read, and ends the stream if the manager closes. */
  private withManager<T>(user: string, streamOf: (manager: ClientManager) => Observable<T>) {
    return new Observable<T>((subscriber) => {
      const follow = (manager: ClientManager) =>
        new Promise<void>((ended) => {
          subscriber.add(manager.servers$.subscribe({ complete: () => subscriber.complete() }));
          streamOf(manager).subscribe(subscriber);
          subscriber.add(() => ended());
        });
      this.pool.use(user, follow).catch((error: unknown) => subscriber.error(error));
    });
  }
}
