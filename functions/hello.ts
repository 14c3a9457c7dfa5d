// With no config, a function consumes the queue that has its name.
//
//   warren call hello Ada

export default (name: string = "world"): string => `Hello, ${name}!`;
