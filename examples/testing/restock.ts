// The application: it keeps a shop's products in stock.
import type { ClientManager } from 'mcp-patchbay';

const WANTED_UNITS = 10;

/** Orders what is missing of each product, and gives the products that it ordered. */
export async function restock(manager: ClientManager, products: readonly string[]): Promise<string[]> {
  const ordered: string[] = [];
  for (const product of products) {
    const stock = await manager.executeTool('get_stock', { product });
    if (stock.isError) throw new Error(`The stock of ${product} is not known.`);
    const units = WANTED_UNITS - Number(stock.structuredContent?.units);
    if (units <= 0) continue;
    const order = await manager.executeTool('order', { product, units });
    if (!order.isError) ordered.push(product);
  }
  return ordered;
}
