// The dashboard's files, which hold no data. Browsers run them as they are.

const FOLDER = new URL("../dashboard/", import.meta.url);

const TYPES: Record<string, string> = {
  html: "text/html",
  css: "text/css",
  js: "text/javascript",
  svg: "image/svg+xml",
};

/** Each package is imported so that Deno counts it as a dependency, and caches it with the host. */
const PACKAGES: Record<string, (() => Promise<string>) | undefined> = {
  "preact": () => import("preact").then(() => import.meta.resolve("preact")),
  "preact/hooks": () => import("preact/hooks").then(() => import.meta.resolve("preact/hooks")),
  "htm": () => import("htm").then(() => import.meta.resolve("htm")),
};

export async function assetResponse(path: string): Promise<Response> {
  const [, vendor, name, extension] =
    /^\/assets\/(vendor\/)?([a-z_]+(?:\/hooks)?)\.(html|css|js|svg)$/
      .exec(path === "/" ? "/assets/index.html" : path) ?? [];
  const file = vendor
    ? Object.hasOwn(PACKAGES, name) && await PACKAGES[name]!()
    : name && `${name}.${extension}`;
  const text = file && await Deno.readTextFile(new URL(file, FOLDER)).catch((error) => {
    if (!(error instanceof Deno.errors.NotFound)) throw error;
  });
  if (!text) return new Response("Not found", { status: 404 });
  return new Response(extension === "js" ? withPaths(text, `${vendor ?? ""}${name}`) : text, {
    headers: { "content-type": `${TYPES[extension]}; charset=utf-8` },
  });
}

/** A browser cannot import a package by name, and an import map would be an inline script. */
function withPaths(code: string, module: string): string {
  const up = "../".repeat(module.split("/").length - 1) || "./";
  return code.replace(/\bfrom ?"(preact|preact\/hooks|htm)"/g, `from "${up}vendor/$1.js"`)
    .replace(/^\/\/# sourceMappingURL=.*/m, "");
}
