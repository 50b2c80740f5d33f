import { expect, test } from '@jest/globals';
import { Test } from '@nestjs/testing';
import { AppController, AppModule } from './app';

test('calls a stdio server and an HTTP server', async () => {
  const app = await Test.createTestingModule({ imports: [AppModule] }).compile();
  await app.init();
  try {
    const report = await app.get(AppController).report();
    expect(report).toMatchObject({ status: 'ok', content: [{ text: 'local' }, { text: 'remote' }] });
  } finally {
    await app.close();
  }
}, 120_000);
