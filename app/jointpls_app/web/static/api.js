// Calls to the JSON API, which the cookie authenticates.

export const API = "/api/v1";
export const UNREACHABLE = "The service does not answer. Check your connection, then try again.";

export class Problem extends Error {
  constructor(status, body) {
    const signedOut = "You are signed out. Reload this page to sign in: nothing is lost.";
    super(status === 401 ? signedOut : (body?.detail ?? UNREACHABLE));
    this.status = status;
    this.errors = body?.errors ?? [];
  }

  /** Whether the same request may succeed in a moment. */
  get passing() {
    return this.status === 0 || this.status >= 500;
  }
}

export async function call(method, path, { body, ...options } = {}) {
  const sending = fetch(API + path, { method, body: body && JSON.stringify(body), ...options });
  const response = await sending.catch(() => Promise.reject(new Problem(0)));
  const answer = await response.json().catch(() => null);
  if (!response.ok || (!answer && response.status !== 204)) {
    throw new Problem(response.ok ? 0 : response.status, answer);
  }
  return answer;
}

export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/**
 * A dataset or job once it has ended, or null once `wanted` is false. It outlasts a restart of
 * the service. Waits are short, because a browser has only six connections to a host.
 */
export async function ended(path, { wanted = () => true, seen, interrupted } = {}) {
  while (wanted()) {
    try {
      const record = await call("GET", `${path}?wait=1`);
      if (record.finished_at) return wanted() ? record : null;
      seen?.(record);
    } catch (problem) {
      if (!problem.passing) throw problem;
      interrupted?.();
      await pause(2000);
    }
  }
  return null;
}
