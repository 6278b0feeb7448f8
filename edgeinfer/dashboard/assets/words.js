/* States, times and sentences, as the owner reads them. */
export const STATES = {
    idle: "Not printing",
    watching: "Watching",
    warning: "Warning",
    defect: "Failure",
    cannot_see: "Cannot see",
    paused: "Paused",
    unavailable: "Not watching",
};

export const stateOf = (watch) => (watch.muted && watch.state === "watching" ? "Muted" : STATES[watch.state]);
export const toneOf = (watch) => (watch.muted && watch.state === "watching" ? "warning" : watch.state);

/* An address or a name at the start keeps its case. */
export const capital = (text) => (/^[a-z]+(\s|,|$)/.test(text) && !text.startsWith("edgeinfer") ? text[0].toUpperCase() + text.slice(1) : text);
export const sentence = (text) => (text ? capital(text).replace(/`([^`]*)`/g, "“$1”") + (/[.?]$/.test(text) ? "" : ".") : "");
export const percent = (share) => `${Math.round(100 * share)}%`;
export const when = (time) => new Date(time).toLocaleString([], {dateStyle: "medium", timeStyle: "short"});
export const count = (number, thing) => `${number || "No"} ${thing}${number === 1 ? "" : "s"}`;

export function lasting(seconds) {
    const minutes = Math.round(seconds / 60);
    if (seconds < 60) return `${Math.round(seconds)} s`;
    return minutes < 60 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}
