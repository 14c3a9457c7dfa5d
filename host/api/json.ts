/** A value as it comes back from JSON: a Date as a string, and a small bigint as a number. */
export type AfterJson<Value> = Value extends Uint8Array | ArrayBuffer ? Uint8Array
  : Value extends bigint ? number | bigint
  : Value extends { toJSON(): infer Json } ? Json
  // Apart from tuples, since mapping over a recursive array type would never end.
  : Value extends readonly (infer Item)[] ? number extends Value["length"] ? AfterJson<Item>[]
    : { [Key in keyof Value]: AfterJson<Value[Key]> }
  : Value extends object ? { [Key in keyof Value]: AfterJson<Value[Key]> }
  : Value;
