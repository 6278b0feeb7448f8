/* Chooses the view from the address's fragment: #VIEW/WATCH/ID. */
import {addView} from "./adding.js";
import {client, request} from "./api.js";
import {fill, h} from "./dom.js";
import {gridView} from "./grid.js";
import {labView} from "./lab.js";
import {liveView} from "./live.js";
import {loginView} from "./login.js";
import {printView} from "./print.js";
import {printsView} from "./prints.js";
import {setupView} from "./setup.js";
import {sentence} from "./words.js";

const [header, main] = ["header", "main"].map((tag) => document.querySelector(tag));
const VIEWS = {live: liveView, prints: printsView, print: printView, setup: setupView};
let wasIn = false;
let latest = 0;

function show(title, view, links = [], tabs = null) {
    document.title = title === "edgeinfer" ? title : `${title} - edgeinfer`;
    fill(header, h("div.row", h("h1", title), links), tabs);
    fill(main, view);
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
    if (!farm) return show("edgeinfer", loginView(session, wasIn, navigate));
    wasIn = true;
    const may = {act: session.role !== "viewer", setUp: session.role === "owner"};
    const logOut = session.can_log_out && h("button.plain", {click: () => ((wasIn = false), request("api/login", {}).then(navigate))}, "Log out");
    const links = [farm.can_add && farm.watches.length > 0 && h("a", {href: "#all"}, "All printers"), logOut];
    const [view, name, id] = partsOfAddress();
    const alone = farm.watches.length === 1 && !(farm.can_add && (name || ["all", "add"].includes(view)));
    const watch = alone ? farm.watches[0] : farm.watches.find((one) => one.name === name);
    if (watch) return showWatch(watch, Object.hasOwn(VIEWS, view) && (view !== "setup" || may.setUp) ? view : "live", id, may, links);
    if (farm.can_add && may.setUp && (view === "add" || !farm.watches.length)) return show("Add a printer", addView(farm), links);
    show("All printers", gridView(farm, may), [logOut]);
}

function showWatch(watch, view, id, may, links) {
    const link = (to, ...more) => "#" + [to, watch.name, ...more].map(encodeURIComponent).join("/");
    const tabs = [["live", watch.is_lab ? "Review" : "Live"], !watch.is_lab && ["prints", "Prints"], may.setUp && ["setup", "Set-up"]];
    const tab = ([to, label]) => h("a", {href: link(to), "aria-current": to.startsWith(view) && "page"}, label);
    const draw = watch.is_lab && view !== "setup" ? labView : VIEWS[view];
    const context = {api: client({watch: watch.name}), watch, may, link, id};
    show(watch.name, draw(context), links, h("nav.tabs", {"aria-label": "Pages"}, tabs.filter(Boolean).map(tab)));
}

function navigate() {
    return open().catch((error) => {
        show("edgeinfer", h("p.notice", {role: "alert"}, `${sentence(error.message)} Trying again.`));
        setTimeout(navigate, 3000);
    });
}

addEventListener("hashchange", () => navigate().then(() => scrollTo(0, 0)));
addEventListener("loginended", navigate);
navigate();
