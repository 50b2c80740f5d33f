import { NestFactory } from '@nestjs/core';
import { AppModule } from './app.js';

async function main() {
  const app = await NestFactory.create(AppModule, { logger: ['error'] });
  await app.listen(0, '127.0.0.1');
  const report: unknown = await (await fetch(await app.getUrl())).json();
  console.log(JSON.stringify({ report, isCommonJs: typeof require === 'function' }));
  await app.close();
}

void main();
