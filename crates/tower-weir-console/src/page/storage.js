// What this tab remembers when the page is loaded again. A browser may forbid storage, and then it remembers nothing.

// The page may be at any path, with or without a closing slash.
const API = `${location.origin}${location.pathname.replace(/\/$/, "")}/api/v1`;

function recall(name) {
  try {
    return JSON.parse(sessionStorage.getItem(`${API} ${name}`));
  } catch {
    return null;
  }
}

// `null` forgets.
function remember(name, value) {
  const place = `${API} ${name}`;
  try {
    value === null ? sessionStorage.removeItem(place) : sessionStorage.setItem(place, JSON.stringify(value));
  } catch {}
}
