import process from "node:process";
import { WORK } from "./work.js";

export const task = JSON.parse(process.argv[2]);

export const { url, queue, prefetch } = task;
export const work = WORK[task.work];

export function ready() {
  console.log("Ready: consuming");
}
