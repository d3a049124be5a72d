// The calls to the server.

const PATIENCE_MS = 8000;

let token = recall("token");

// An error has the answer's `status`, unless there was no answer.
async function call(path, body) {
  const headers = {
    ...(token && { authorization: `Bearer ${token}` }),
    ...(body && { "content-type": "application/json" }),
  };
  const request = { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) };
  const response = await fetch(`${API}/${path}`, { ...request, signal: AbortSignal.timeout(PATIENCE_MS) }).catch(() => {
    throw new Error("The server does not answer.");
  });
  const answer = await response.json().catch(() => null);
  if (response.ok && answer) return answer;
  const problem = new Error(answer?.detail ?? `The server answers with ${response.status}.`);
  throw Object.assign(problem, { status: response.status });
}

// The calls about one layer. `onChange` is awaited after each change.
function layerApi(id, onChange) {
  return {
    lookUp: (which) => call(`layers/${id}/look_up`, which),
    async change(control, body) {
      const answer = await call(`layers/${id}/${control}`, body).catch((problem) => {
        if (problem.status) throw problem;
        const unsure = new Error("The server did not answer, so the change may not have been made.");
        throw Object.assign(unsure, { isOutage: true });
      });
      await onChange();
      return answer;
    },
  };
}
