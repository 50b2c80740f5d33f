import {
  BadRequestException,
  Body,
  Controller,
  Delete,
  Get,
  HttpCode,
  Inject,
  NotFoundException,
  Param,
  Post,
  Put,
  Query,
  Req,
  Res,
} from '@nestjs/common';
import type { Request, Response } from 'express';
import { PatchbayError, TenantPool } from 'mcp-patchbay';
import { loginFailedPage } from './login-failed.js';
import { RateLimit } from './rate-limit.js';
import { Storage } from './storage.js';
import { User } from './user.js';

/** A user's servers, logins and standing approvals. Any replica can take any of these requests. */
@Controller()
export class AccountController {
  constructor(
    @Inject(TenantPool) private readonly pool: TenantPool,
    @Inject(Storage) private readonly storage: Storage,
    @Inject(RateLimit) private readonly rateLimit: RateLimit,
  ) {}

  @Put('servers/:name')
  @HttpCode(204)
  async addServer(@User() user: string, @Param('name') name: string, @Body('url') url: unknown) {
    if (typeof url !== 'string' || !/^https?:/i.test(url) || !URL.canParse(url)) {
      throw new BadRequestException('"url" must be an http or https address.');
    }
    if (name === 'app' || name === 'everything') throw new BadRequestException('"name" is taken by a built-in server.');
    const servers = await this.storage.servers.get(user);
    if (Object.hasOwn(servers, name) && servers[name]?.url !== url) await this.logout(user, name);
    await this.storage.servers.update(user, (latest) => ({ ...latest, [name]: { url } }));
    await this.pool.reload(user);
  }

  @Delete('servers/:name')
  @HttpCode(204)
  async removeServer(@User() user: string, @Param('name') name: string) {
    if (!Object.hasOwn(await this.storage.servers.get(user), name))
      throw new NotFoundException('You added no such server.');
    // Tokens and standing approvals outlast a server's config, and would apply again if it came back.
    await this.logout(user, name);
    await this.storage.servers.update(user, (servers) =>
      Object.fromEntries(Object.entries(servers).filter(([key]) => key !== name)),
    );
    await this.pool.reload(user);
  }

  @Post('servers/:name/login')
  @HttpCode(200)
  beginLogin(@User() user: string, @Param('name') name: string) {
    return this.pool.use(user, (manager) => manager.beginLogin(name));
  }

  @Get('oauth/callback')
  async completeLogin(@User() user: string, @Req() { originalUrl }: Request, @Res() response: Response) {
    try {
      await this.pool.use(user, (manager) => manager.completeLogin(originalUrl));
      response.redirect(303, '/');
    } catch (error) {
      if (!(error instanceof PatchbayError)) throw error;
      response.status(401).send(loginFailedPage(error.message));
    }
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
    await Promise.all([this.storage.erase(user), this.rateLimit.forget(user)]);
  }
}
