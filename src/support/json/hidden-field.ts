/** A constructor that returns another object makes its subclass put the private fields on that object. */
class Holder {
  constructor(holder: object) {
    return holder;
  }
}

/**
 * Works like a `WeakMap`, which V8 makes very slow past two million keys: one message can hold more objects. Each key
 * can be set only once.
 */
export function hiddenField<Value>(): { get(key: object): Value | undefined; set(key: object, value: Value): void } {
  return class Field extends Holder {
    #value: Value | undefined;

    static get(holder: object): Value | undefined {
      return #value in holder ? holder.#value : undefined;
    }

    static set(holder: object, value: Value): void {
      new Field(holder).#value = value;
    }
  };
}
