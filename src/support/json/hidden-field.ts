export interface HiddenField<Value> {
  get(holder: object): Value | undefined;
  /** Once for each holder. */
  set(holder: object, value: Value): void;
}

/** A constructor that returns another object makes its subclass put the private fields on that object. */
class Holder {
  constructor(holder: object) {
    return holder;
  }
}

/** Works like a `WeakMap`, which V8 makes very slow past two million keys: one message can hold more objects. */
export function hiddenField<Value>(): HiddenField<Value> {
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
