/* Chooses the view from the address's fragment: #VIEW/WATCH/ID. */
import {client, request} from "./api.js";
import {fill, h} from "./dom.js";
import {gridView} from "./grid.js";
import {sentence} from "./words.js";

const [header, main] = ["header", "main"].map((tag) => document.querySelector(tag));
const VIEWS = ["live", "prints", "print", "jobs", "job", "place", "setup"];
let wasIn = false;
let latest = 0;

function show(title, view, links = [], tabs = null) {
    document.title = title === "edgeinfer" ? title : `${title} - edgeinfer`;
    fill(header, h("div.row", h("h1", title), links), tabs);
    fill(main, view);
}

/* A view's code is fetched when it is first shown, so that a busy farm's grid waits for none of it. */
async function load(view) {
    const turn = latest;
    const module = await import(`./${view}.js`);
    return turn === latest ? module[`${view}View`] : null;
}

function partsOfAddress() {
    try {
        return location.hash.slice(1).split("/").map(decodeURIComponent);
    } catch {
        return [];
    }
}

async function open() {
    const turn = ++latest;
    const session = await client().get("session");
    const farm = session.role !== "stranger" && (await client().get("grid"));
    if (turn !== latest) return;
    if (!farm) return load("login").then((draw) => draw && show("edgeinfer", draw(session, wasIn, navigate)));
    wasIn = true;
    const may = {act: session.role !== "viewer", setUp: session.role === "owner"};
    const logOut = session.can_log_out && h("button.plain", {click: () => ((wasIn = false), request("api/login", {}).then(navigate))}, "Log out");
    const links = [farm.can_add && farm.watches.length > 0 && h("a", {href: "#all"}, "All printers"), logOut];
    const [view, name, id] = partsOfAddress();
    const alone = farm.watches.length === 1 && !(farm.can_add && (name || ["all", "add", "farm"].includes(view)));
    const watch = alone ? farm.watches[0] : farm.watches.find((one) => one.name === name);
    if (watch) return showWatch(watch, VIEWS.includes(view) && (view !== "setup" || may.setUp) && (view !== "place" || may.act) ? view : "live", id, may, links, farm.kinds);
    if (farm.can_add && may.setUp && view === "farm") return load("farm").then((draw) => draw && show("Notifications and broker", draw(), links));
    if (farm.can_add && may.setUp && (view === "add" || !farm.watches.length)) return load("adding").then((draw) => draw && show("Add a printer", draw(farm), links));
    show("All printers", gridView(farm, may), [logOut]);
}

async function showWatch(watch, view, id, may, links, kinds) {
    const link = (to, ...more) => "#" + [to, watch.name, ...more].map(encodeURIComponent).join("/");
    const tabs = [["live", watch.is_lab ? "Review" : "Live"], !watch.is_lab && ["prints", "Prints"], !watch.is_lab && ["jobs", "Jobs"], may.setUp && ["setup", "Set-up"]];
    const tab = ([to, label]) => h("a", {href: link(to), "aria-current": to.startsWith(view) && "page"}, label);
    const draw = await load(watch.is_lab && view !== "setup" ? "lab" : view);
    if (!draw) return;
    const context = {api: client({watch: watch.name}), watch, may, link, id, kinds};
    show(watch.name, draw(context), links, h("nav.tabs", {"aria-label": "Pages"}, tabs.filter(Boolean).map(tab)));
}

function navigate() {
    return open().catch((error) => {
        show("edgeinfer", h("p.notice", {role: "alert"}, `${sentence(error.message)} Trying again.`));
        // A module that could not be fetched is not asked for again until the page is loaded anew.
        setTimeout(error instanceof TypeError ? () => location.reload() : navigate, 3000);
    });
}

addEventListener("hashchange", () => navigate().then(() => scrollTo(0, 0)));
addEventListener("loginended", navigate);
navigate();
