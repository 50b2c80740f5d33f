import { randomInt } from 'node:crypto';
import { BadRequestException, Inject, Injectable, NotFoundException } from '@nestjs/common';
import { McpTool } from 'mcp-patchbay/nestjs';
import { z } from 'zod';
import { Storage, type Table } from './storage.js';

const ORDERS = [
  { order: 1001, item: 'Patch cables', paid: 24, refunded: 0 },
  { order: 1002, item: 'Studio headphones', paid: 180, refunded: 0 },
];

// `customer` is bound in policy.ts, so models and the page never see that parameter.
const Customer = z.object({ customer: z.string() });
const Refund = Customer.extend({
  order: z.int().describe('The number of the order'),
  amount: z.int().min(1).describe('In whole dollars'),
});

/** The application's own tools. They belong to the server `app`. */
@Injectable()
export class Shop {
  private readonly orders: Table<typeof ORDERS>;

  constructor(@Inject(Storage) storage: Storage) {
    this.orders = storage.table('orders', ORDERS);
  }

  @McpTool({ name: 'list_orders', description: "Lists the customer's orders.", inputSchema: Customer })
  async list({ customer }: z.infer<typeof Customer>) {
    const orders = await this.orders.get(customer);
    return orders
      .map(({ order, item, paid, refunded }) => `${order}: ${item}, $${paid} ($${refunded} refunded)`)
      .join('\n');
  }

  @McpTool({ name: 'refund_order', description: 'Refunds all or part of an order.', inputSchema: Refund })
  async refund({ customer, order, amount }: z.infer<typeof Refund>) {
    await this.orders.update(customer, (orders) => {
      const found = orders.find((candidate) => candidate.order === order);
      if (!found) throw new NotFoundException(`There is no order ${order}.`);
      const left = found.paid - found.refunded;
      if (amount > left) throw new BadRequestException(`Only $${left} of order ${order} is left to refund.`);
      found.refunded += amount;
      return orders;
    });
    // A payment provider's id has more digits than a number can hold.
    return { refundId: BigInt(`${Date.now()}${randomInt(100_000, 1_000_000)}`), order, amount };
  }
}
