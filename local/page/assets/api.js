// The token comes in the address's fragment, which is sent to no server, and lasts as long as the tab.
export function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token === null) return;
  setToken(token);
  history.replaceState(null, "", location.pathname);
}

export const setToken = (token) => sessionStorage.setItem("token", token.trim());

export class Refused extends Error {}

// Integers beyond 2^53, such as ids, keep their digits.
export const parse = (text) =>
  JSON.parse(text, (_, value, context) =>
    !Number.isSafeInteger(value) && /^-?\d+$/.test(context?.source) ? BigInt(context.source) : value);

export function request(path, options = {}) {
  const token = sessionStorage.getItem("token");
  const headers = { ...options.headers };
  if (token && /^[!-~]+$/.test(token)) headers.Authorization = `Bearer ${token}`;
  return fetch(path, { ...options, headers });
}

export async function get(path) {
  const response = await request(`api/${path}`, { signal: AbortSignal.timeout(10_000) });
  const body = parse(await response.text());
  if (response.status === 401) throw new Refused(body.error);
  if (!response.ok) throw new Error(body.error);
  return body;
}
