// Calls to the public API.

export const key = {
  get: () => sessionStorage.getItem("ivstack-key"),
  set(pasted) {
    const value = pasted.replace(/^[\s"'‘’“”„«»]+|[\s"'‘’“”„«»]+$/g, "");
    if (!/^[ -~]+$/.test(value)) throw new Error("A key has only plain letters, digits and signs. Paste it again.");
    sessionStorage.setItem("ivstack-key", value);
  },
};

// An error has the problem's `status`, `code` and `field`.
export async function request(path, { headers = {}, ...options } = {}) {
  if (key.get()) headers.Authorization = `Bearer ${key.get()}`;
  const response = await fetch(path, { headers, ...options }).catch(() => {
    throw Object.assign(new Error("The service cannot be reached."), { status: 503 });
  });
  if (response.ok) return response;
  const { detail, code, field } = await response.json().catch(() => ({ detail: `The service answered ${response.status}.` }));
  const refused = response.status === 401;
  const error = Object.assign(new Error(refused ? "The service does not know this key." : detail), { status: response.status, code, field });
  if (refused) dispatchEvent(new CustomEvent("key-refused", { detail: error }));
  throw error;
}

export const json = async (path, options) => (await request(path, options)).json();
export const text = async (path) => (await request(path)).text();
export const at = (kind, id) => `${kind}/${encodeURIComponent(id)}`;

export async function download(path, name) {
  const href = URL.createObjectURL(await (await request(path)).blob());
  Object.assign(document.createElement("a"), { href, download: name.replace(/[^\p{L}\p{N}._-]+/gu, "_") }).click();
  URL.revokeObjectURL(href);
}

export function curl(body) {
  const bearer = key.get() ? ' -H "Authorization: Bearer $IVSTACK_API_KEY"' : "";
  const headers = `-H 'Content-Type: application/json' -H 'Prefer: wait=60'${bearer}`;
  return `curl ${new URL("jobs", location.href)} ${headers} -d '${body.replaceAll("'", "'\\''")}'`;
}
