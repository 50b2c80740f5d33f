import {
  BadRequestException,
  Body,
  Controller,
  Delete,
  Get,
  HttpCode,
  Inject,
  Param,
  Post,
  Put,
  Query,
  Redirect,
  Req,
} from '@nestjs/common';
import type { Request } from 'express';
import { TenantPool } from 'mcp-patchbay';
import { RateLimit } from './rate-limit.js';
import { UserServers } from './storage.js';
import { User } from './user.js';

/** A user's servers, logins and standing approvals. Any replica can take any of these requests. */
@Controller()
export class AccountController {
  constructor(
    @Inject(TenantPool) private readonly pool: TenantPool,
    @Inject(UserServers) private readonly servers: UserServers,
    @Inject(RateLimit) private readonly rateLimit: RateLimit,
  ) {}

  @Put('servers/:name')
  @HttpCode(204)
  async addServer(@User() user: string, @Param('name') name: string, @Body('url') url: unknown) {
    if (typeof url !== 'string' || !URL.canParse(url)) throw new BadRequestException('Give the "url" of the server.');
    if (name === 'everything') throw new BadRequestException('That name is taken.');
    await this.servers.set(user, name, url);
    await this.pool.reload(user);
  }

  @Delete('servers/:name')
  @HttpCode(204)
  async removeServer(@User() user: string, @Param('name') name: string) {
    // The app's own server is not the user's to delete: it leaves only their manager on this replica, until a reload.
    if (!Object.hasOwn(await this.servers.list(user), name)) {
      await this.pool.use(user, (manager) => manager.removeClient(name));
      return;
    }
    await this.servers.set(user, name);
    await this.pool.reload(user);
  }

  @Post('servers/:name/login')
  @HttpCode(200)
  beginLogin(@User() user: string, @Param('name') name: string) {
    return this.pool.use(user, (manager) => manager.beginLogin(name));
  }

  @Get('oauth/callback')
  @Redirect('/', 303)
  async completeLogin(@User() user: string, @Req() { originalUrl }: Request) {
    await this.pool.use(user, (manager) => manager.completeLogin(originalUrl));
  }

  @Delete('servers/:name/login')
  @HttpCode(204)
  logout(@User() user: string, @Param('name') name: string) {
    return this.pool.use(user, (manager) => manager.logout(name));
  }

  @Get('standing-approvals')
  listApprovals(@User() user: string) {
    return this.pool.use(user, (manager) => manager.approvals.list());
  }

  @Delete('standing-approvals/:server')
  @HttpCode(204)
  async revoke(@User() user: string, @Param('server') server: string, @Query('tool') tool?: string) {
    await this.pool.use(user, (manager) => manager.approvals.revoke({ server, tool }));
  }

  @Delete('account')
  @HttpCode(204)
  async erase(@User() user: string) {
    await this.pool.purge(user);
    await Promise.all([this.servers.deleteAll(user), this.rateLimit.forget(user)]);
  }
}
