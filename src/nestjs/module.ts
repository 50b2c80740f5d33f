import { type ConfigurableModuleAsyncOptions, type DynamicModule, Global, Module } from '@nestjs/common';
import { DiscoveryModule } from '@nestjs/core';
import type { ExactConfigs, ServerConfigs } from '../contracts/config.js';
import { ClientManager, TenantPool } from '../index.js';
import { checkOptions } from '../support/options/check.js';
import { PluginExplorer } from './explorer.js';
import { McpHealthIndicator } from './health-indicator.js';
import { McpHost } from './host.js';
import {
  ConfigurableModuleClass,
  FEATURE,
  FEATURE_ASYNC_RULES,
  FEATURE_RULES,
  MCP_FAKE_SERVERS,
  type McpFeatureAsyncOptions,
  type McpFeatureOptions,
  type McpModuleOptions,
  ROOT_ASYNC_RULES,
} from './options.js';

@Global()
@Module({
  imports: [DiscoveryModule],
  providers: [
    PluginExplorer,
    McpHost,
    McpHealthIndicator,
    { provide: MCP_FAKE_SERVERS, useValue: {} },
    { provide: ClientManager, inject: [McpHost], useFactory: (host: McpHost) => host.manager },
    { provide: TenantPool, inject: [McpHost], useFactory: (host: McpHost) => host.tenants },
  ],
  exports: [ClientManager, TenantPool, McpHealthIndicator, McpHost],
})
class McpRootModule extends ConfigurableModuleClass {}

@Module({})
class McpFeatureModule {}

/** Provides `ClientManager`, `TenantPool` and `McpHealthIndicator` to the whole application. */
@Module({})
export class McpModule {
  /** Import this, or `forRootAsync`, once. */
  static forRoot<
    const Servers extends ExactConfigs<Servers> = ServerConfigs,
    const Own extends ExactConfigs<Own> = ServerConfigs,
    const Shared extends ExactConfigs<Shared> = ServerConfigs,
    const Exempt extends ExactConfigs<Exempt> = ServerConfigs,
  >(options: McpModuleOptions<Servers, Own, Shared, Exempt> = {}): DynamicModule {
    return McpRootModule.forRoot(options);
  }

  static forRootAsync<
    const Servers extends ExactConfigs<Servers> = ServerConfigs,
    const Own extends ExactConfigs<Own> = ServerConfigs,
    const Shared extends ExactConfigs<Shared> = ServerConfigs,
    const Exempt extends ExactConfigs<Exempt> = ServerConfigs,
  >(
    options: ConfigurableModuleAsyncOptions<McpModuleOptions<Servers, Own, Shared, Exempt>, 'createMcpOptions'>,
  ): DynamicModule {
    checkOptions('McpModule.forRootAsync', options, ROOT_ASYNC_RULES);
    return McpRootModule.forRootAsync(options);
  }

  /** Adds servers to the application's manager. */
  static forFeature<const Servers extends ExactConfigs<Servers> = ServerConfigs>(
    options: McpFeatureOptions<Servers>,
  ): DynamicModule {
    return McpModule.forFeatureAsync({ useFactory: () => options });
  }

  static forFeatureAsync<const Servers extends ExactConfigs<Servers> = ServerConfigs>(
    options: McpFeatureAsyncOptions<Servers>,
  ): DynamicModule {
    checkOptions('McpModule.forFeatureAsync', options, FEATURE_ASYNC_RULES);
    const { imports, inject = [], useFactory } = options;
    const declare = async (host: McpHost, ...dependencies: unknown[]): Promise<McpFeatureOptions> => {
      const feature = await useFactory(...dependencies);
      checkOptions('McpModule.forFeature', feature, FEATURE_RULES);
      await host.joinIfStarted(feature);
      return feature;
    };
    return {
      module: McpFeatureModule,
      imports: imports ?? [],
      providers: [{ provide: FEATURE, inject: [McpHost, ...inject], useFactory: declare }],
    };
  }
}
