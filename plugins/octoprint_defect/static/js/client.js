/* Calls to the plugin's routes, and the helpers that its views share. Text is always set as text, never as HTML. */
window.Edgeinfer = window.Edgeinfer || {};

Edgeinfer.Client = class {
    constructor(base) {
        this.base = base;
    }

    async request(route, options) {
        const response = await fetch(this.base + route, options).catch(() => {
            throw new Error("OctoPrint does not answer");
        });
        if (response.ok) return response;
        const body = await response.json().catch(() => ({}));
        throw new Error(response.status === 403 ? "you do not have permission for this" : body.error || `HTTP ${response.status}`);
    }

    async status() {
        return (await this.request("status")).json();
    }

    post(route, body) {
        const headers = {"Content-Type": "application/json", "X-CSRF-Token": this.csrfToken()};
        return this.request(route, {method: "POST", headers, body: JSON.stringify(body)});
    }

    /* Shows the current picture in an image element, and returns why it cannot be judged, if so. */
    async showPicture(image) {
        try {
            const response = await this.request("picture");
            const previous = image.src;
            image.src = URL.createObjectURL(await response.blob());
            image.hidden = false;
            URL.revokeObjectURL(previous);
            return response.headers.get("X-Cannot-See");
        } catch (error) {
            image.hidden = true;
            return error.message;
        }
    }

    /* OctoPrint names its cookie after the port and path that it is served on. */
    csrfToken() {
        const port = location.port || (location.protocol === "https:" ? 443 : 80);
        const root = new URL(this.base, location).pathname.replace(/\/plugin\/edgeinfer\/$/, "");
        const name = `csrf_token_P${port}${root ? "_R" + root.replaceAll("/", "|") : ""}=`;
        const cookie = document.cookie.split("; ").find((entry) => entry.startsWith(name));
        return cookie ? cookie.slice(name.length) : "";
    }
};

Edgeinfer.refs = (root) => Object.fromEntries([...root.querySelectorAll("[data-ref]")].map((node) => [node.dataset.ref, node]));

Edgeinfer.sentence = (text) => (text ? text[0].toUpperCase() + text.slice(1) + "." : "");

Edgeinfer.showProblems = (list, problems) =>
    list.replaceChildren(
        ...problems.filter(Boolean).map((text) => Object.assign(document.createElement("li"), {textContent: Edgeinfer.sentence(text)}))
    );

/* Runs a task every two seconds while an element is on screen, so a closed tab costs the Pi nothing. */
Edgeinfer.whileVisible = (element, task) => {
    const repeat = async () => {
        const visible = element.offsetParent !== null && !document.hidden;
        try {
            if (visible) await task();
        } finally {
            setTimeout(repeat, visible ? 2000 : 300);
        }
    };
    repeat();
};
