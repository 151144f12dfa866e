// Calls to the public API.

export const key = {
  get: () => sessionStorage.getItem("ivstack-key"),
  set: (value) => sessionStorage.setItem("ivstack-key", value),
};

export async function request(path, { headers = {}, ...options } = {}) {
  if (key.get()) headers.Authorization = `Bearer ${key.get()}`;
  const response = await fetch(path, { headers, ...options }).catch(() => {
    throw Object.assign(new Error("The service cannot be reached."), { status: 503 });
  });
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({ detail: response.statusText }));
  throw Object.assign(new Error(problem.detail), { status: response.status, code: problem.code });
}

export const json = async (path, options) => (await request(path, options)).json();

export function curl(spec) {
  const fields = Object.entries(spec).map(([name, value]) => `  "${name}": ${JSON.stringify(value)}`);
  const body = `{\n${fields.join(",\n")}\n}`.replaceAll("'", "'\\''");
  const bearer = key.get() ? ' -H "Authorization: Bearer $IVSTACK_API_KEY"' : "";
  const headers = `-H 'Content-Type: application/json' -H 'Prefer: wait=60'${bearer}`;
  return `curl ${new URL("jobs", location.href)} ${headers} -d '${body}'`;
}
