import { LOOPBACK } from "../../host/cli/local_broker/mod.ts";

/** Calls RabbitMQ's HTTP API as its administrator. `path` is what follows `/api`. */
export function managementApi(port) {
  return async (method, path, body) => {
    const response = await fetch(`http://${LOOPBACK}:${port}/api${path}`, {
      method,
      headers: {
        authorization: `Basic ${btoa("guest:guest")}`,
        "content-type": "application/json",
      },
      body: body === undefined ? undefined : JSON.stringify(body),
    });
    const text = await response.text();
    if (response.ok) return text === "" ? undefined : JSON.parse(text);
    const { status } = response;
    throw Object.assign(new Error(`${method} ${path} gave ${status}: ${text}`), { status });
  };
}

/** For `.catch()`, where something that has already gone is as good as deleted. */
export function ignoreMissing(error) {
  if (error.status !== 404) throw error;
}
