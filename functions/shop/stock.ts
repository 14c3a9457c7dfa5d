// How many of an item are left. Stands in for your warehouse.

const LEFT = new Map([["tea", 120], ["teapot", 1]]);

export default (item: string): number => LEFT.get(item) ?? 0;
